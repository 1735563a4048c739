#include "engine/training/programs.h"

#include <algorithm>
#include <map>

#include "engine/graph/wire.h"
#include "engine/passes/add_optimizer.h"
#include "engine/passes/bucket.h"
#include "engine/passes/differentiate.h"
#include "engine/passes/mix_precision.h"
#include "engine/passes/partition.h"
#include "engine/passes/ports.h"
#include "engine/passes/simplify.h"
#include "kernels/base/error.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

Graph InPrecisionOf(const Recipe& recipe, Graph graph) {
  return recipe.bf16 ? MixPrecision(graph) : std::move(graph);
}

Graph Distribute(const Graph& graph, int replicas) {
  return BucketCollectives(Partition(graph, replicas));
}

// Data parallelism is only this: the batch is sharded, and the partitioner does the rest.
proto::Program ShardedProgram(Graph graph, int64_t batch, int replicas) {
  const std::vector<int64_t> bounds = EvenBounds(batch, replicas);
  for (const auto& [name, value] : graph.inputs) {
    if (name.starts_with(port::kFieldPrefix)) graph.values[value].placement = Placement::Sharded(0);
  }
  proto::Program program;
  program.set_batch(batch);
  *program.add_graphs() = ToProto(Distribute(graph, replicas));
  for (int rank = 0; rank < replicas; ++rank) {
    proto::Call& call = *program.add_schedules()->add_calls();
    call.set_begin(bounds[rank]);
    call.set_end(bounds[rank + 1]);
  }
  return program;
}

// Each replica runs consecutive micro-batches whole, and adds up their sums. Its last call goes on
// into the exchange and the update, so that gradients travel while that backward is still running.
class MicroBatchedProgram {
 public:
  MicroBatchedProgram(std::function<Graph(int64_t)> sums_of, Graph full, int64_t micro_batch,
                      const UpdateOptions& update, int replicas)
      : sums_of_(std::move(sums_of)),
        full_(std::move(full)),
        micro_batch_(micro_batch),
        update_(update),
        replicas_(replicas) {}

  proto::Program Build(int64_t batch, int64_t micro_batches) {
    program_.set_batch(batch);
    const std::vector<int64_t> bounds = EvenBounds(micro_batches, replicas_);
    for (int rank = 0; rank < replicas_; ++rank) {
      proto::Schedule& schedule = *program_.add_schedules();
      const int64_t first = bounds[rank];
      const int64_t end = bounds[rank + 1];
      const bool accumulates = end - first > 1;
      if (end - first != 1) {
        const int64_t start = std::min(first * micro_batch_, batch);
        AddCall(schedule, start, {.samples = 0, .updates = end == first});
      }
      for (int64_t i = first; i < end; ++i) {
        const int64_t start = i * micro_batch_;
        AddCall(schedule, start, {std::min(micro_batch_, batch - start), accumulates, i + 1 == end})
            .set_later_micro_batches(micro_batches - 1 - i);
      }
    }
    return std::move(program_);
  }

 private:
  struct Variant {
    int64_t samples = 0;  // With none, the sums are zeros.
    bool accumulates = false;
    bool updates = false;

    auto operator<=>(const Variant&) const = default;
  };

  proto::Call& AddCall(proto::Schedule& schedule, int64_t start, const Variant& variant) {
    const auto [entry, is_new] = graphs_.try_emplace(variant, program_.graphs_size());
    if (is_new) *program_.add_graphs() = ToProto(GraphOf(variant));
    proto::Call& call = *schedule.add_calls();
    call.set_graph(entry->second);
    call.set_begin(start);
    call.set_end(start + variant.samples);
    call.set_first_sample(start);
    return call;
  }

  Graph GraphOf(const Variant& variant) const {
    Graph graph = variant.samples == 0              ? ZeroSums(full_)
                  : variant.samples == micro_batch_ ? full_
                                                    : WithOrderOfFull(sums_of_(variant.samples));
    if (variant.accumulates) graph = Accumulate(graph);
    return variant.updates ? Distribute(AddOptimizer(graph, update_), replicas_) : graph;
  }

  // Buckets follow the order of the sums, and every replica must have the same ones.
  Graph WithOrderOfFull(Graph graph) const {
    std::vector<Port> outputs;
    for (const Port& output : full_.outputs) {
      if (const Port* same = FindPort(graph.outputs, output.name)) outputs.push_back(*same);
    }
    if (outputs.size() != full_.outputs.size() || outputs.size() != graph.outputs.size()) {
      throw BadInput("the model uses other parameters on a smaller batch");
    }
    graph.outputs = std::move(outputs);
    return graph;
  }

  std::function<Graph(int64_t)> sums_of_;
  Graph full_;  // The sums of a micro-batch of the full size.
  int64_t micro_batch_;
  const UpdateOptions& update_;
  int replicas_;
  proto::Program program_;
  std::map<Variant, int> graphs_;
};

}  // namespace

proto::Program TrainingProgram(const ForwardTracer& forward, int64_t batch,
                               const std::vector<std::string>& parameters, const Recipe& recipe,
                               int replicas) {
  const auto sums_of = [&](int64_t samples) {
    return ExtractSums(
        InPrecisionOf(recipe, Simplify(Differentiate(Simplify(forward(samples)), parameters))));
  };
  const int64_t samples = std::min(batch, recipe.micro_batch.value_or(batch));
  SumsGraph sums = sums_of(samples);
  UpdateOptions update = {recipe.optimizer,
                          recipe.clip_norm,
                          {recipe.no_decay.begin(), recipe.no_decay.end()},
                          std::move(sums.folded)};
  if (!recipe.micro_batch) return ShardedProgram(AddOptimizer(sums.graph, update), batch, replicas);

  const int64_t micro_batches = (batch + samples - 1) / samples;
  update.micro_batches = micro_batches;
  return MicroBatchedProgram([&](int64_t fewer) { return sums_of(fewer).graph; },
                             std::move(sums.graph), samples, update, replicas)
      .Build(batch, micro_batches);
}

proto::Program EvaluationProgram(const ForwardTracer& forward, int64_t batch, const Recipe& recipe,
                                 int replicas) {
  return ShardedProgram(InPrecisionOf(recipe, Simplify(forward(batch))), batch, replicas);
}

}  // namespace lockstep
