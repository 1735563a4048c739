#include "engine/sharding/stages.h"

#include <algorithm>

#include "engine/graph/verifier.h"
#include "engine/passes/ports.h"
#include "engine/sharding/recompute.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

class StageCutter {
 public:
  StageCutter(const Graph& graph, const Parallelism& mesh, const std::string& family)
      : graph_(graph),
        mesh_(mesh),
        family_(family),
        makers_(Producers(graph)),
        input_names_(graph.values.size()),
        stages_(mesh.pipeline) {
    for (const Port& input : graph.inputs) input_names_[input.value] = &input.name;
  }

  std::vector<StagePasses> Run() {
    for (Node node : graph_.nodes) {
      const Section pass = PassOf(node);
      for (ValueId& input : node.inputs) input = Fetch(input, pass);
      for (ValueId& output : node.outputs) {
        const ValueId original =
            std::exchange(output, At(pass).graph.AddValue(graph_.values[output]));
        renamed_[pass][original] = output;
      }
      At(pass).graph.nodes.push_back(std::move(node));
    }
    for (const auto& [name, value] : graph_.outputs) {
      const Section pass = makers_[value] != nullptr ? PassOf(*makers_[value]) : Section();
      const ValueId own = Fetch(value, pass);
      At(pass).graph.outputs.push_back({name, own});
    }
    for (StagePasses& stage : stages_) {
      for (StagePass* pass : {&stage.forward, &stage.backward})
        pass->graph = Verified(std::move(pass->graph), "cut stages");
    }
    return std::move(stages_);
  }

 private:
  // A pass is written as a section, with its stage for the block.
  Section PassOf(const Node& node) const {
    return MergedSection({mesh_.StageOf(node.section.block), node.section.backward},
                         mesh_.pipeline - 1);
  }

  StagePass& At(Section pass) {
    StagePasses& stage = stages_[pass.block];
    return MergedSection(pass, mesh_.pipeline - 1).backward ? stage.backward : stage.forward;
  }

  ValueId Fetch(ValueId value, Section pass) {
    const auto [entry, is_new] = renamed_[pass].try_emplace(value);
    if (is_new) {
      const std::string name =
          makers_[value] == nullptr ? *input_names_[value] : Route(value, pass);
      entry->second = At(pass).graph.AddInput(name, graph_.values[value]);
    }
    return entry->second;
  }

  // Returns the port in which the value reaches that pass. A stage sends gradients from a slot
  // while it receives the slot's next micro-batch, so they have an area of their own.
  std::string Route(ValueId value, Section to) {
    const Section from = PassOf(*makers_[value]);
    const bool goes_back = to.block < from.block;
    if (goes_back ? !to.backward : from.backward)
      throw Failure("a value is needed in a pipeline stage before it is made");
    std::string name =
        absl::StrCat(port::kSlotPrefix, goes_back ? "back/" : "forth/", family_, "/", value);
    Graph& source = At(from).graph;
    if (FindPort(source.outputs, name) == nullptr)
      source.outputs.push_back({name, renamed_[from].at(value)});
    const int step = goes_back ? -1 : 1;
    for (int stage = from.block; stage != to.block; stage += step) {
      At({stage, goes_back}).sends[name] = graph_.values[value];
      At({stage + step, goes_back}).receives[name] = graph_.values[value];
    }
    return name;
  }

  const Graph& graph_;
  const Parallelism& mesh_;
  const std::string& family_;
  std::vector<const Node*> makers_;
  std::vector<const std::string*> input_names_;  // By value.
  std::vector<StagePasses> stages_;
  std::map<Section, std::map<ValueId, ValueId>> renamed_;  // By pass.
};

}  // namespace

std::vector<StagePasses> CutStages(const Graph& graph, const Parallelism& mesh,
                                   const std::string& family) {
  if (mesh.pipeline == 1) return {{{graph}}};
  return StageCutter(graph, mesh, family).Run();
}

std::vector<PipelineTurn> OneForwardOneBackward(int stage, int stages, int rounds) {
  const int ahead = stages - 1 - stage;
  std::vector<PipelineTurn> turns;
  for (int round = 0; round < rounds + ahead; ++round) {
    if (round < rounds) turns.push_back({round, false});
    if (ahead > 0 && round >= ahead) turns.push_back({round - ahead, true});
  }
  return turns;
}

}  // namespace lockstep
