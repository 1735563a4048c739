#include "engine/passes/store_bf16.h"

#include <algorithm>

#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/rewriter.h"

namespace lockstep {
namespace {

class Bf16Storer {
 public:
  explicit Bf16Storer(const Graph& graph)
      : graph_(graph),
        rewriter_(graph),
        narrow_(graph.values.size()),
        only_narrowed_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (!Casts(node, DType::kF32, DType::kBf16)) continue;
      only_narrowed_[node.inputs[0]] = rewriter_.PrivateProducer(node.inputs[0]) != nullptr;
    }
  }

  Graph Run() {
    return rewriter_.Rewrite({.replace = [this](const Node& node) { return Replace(node); }});
  }

 private:
  bool Casts(const Node& node, DType from, DType to) const {
    return IsOp(&node, "cast") && graph_.type(node.inputs[0]).dtype == from &&
           graph_.type(node.outputs[0]).dtype == to;
  }

  // The f32 nodes that stay behind are dropped, unless an output needs them.
  Tensors Replace(const Node& node) {
    if (Casts(node, DType::kBf16, DType::kF32)) {
      narrow_[node.outputs[0]] = rewriter_[node.inputs[0]];
      return {};
    }
    Tensors inputs;
    size_t narrow_inputs = 0;
    for (ValueId input : node.inputs) {
      narrow_inputs += narrow_[input].defined() ? 1 : 0;
      inputs.push_back(narrow_[input].defined() ? narrow_[input] : rewriter_[input]);
    }
    if (Casts(node, DType::kF32, DType::kBf16)) return {Cast(inputs[0], DType::kBf16)};
    if (OnlyMoves(node) && narrow_inputs == inputs.size()) {
      const Tensors moved = Apply(*node.op, inputs, node.attributes);
      for (size_t i = 0; i < moved.size(); ++i) narrow_[node.outputs[i]] = moved[i];
      return {};
    }
    if (node.op->kernel != nullptr && kernel::MixesFloats(node.op->kernel(graph_.CallOf(node)))) {
      return RunMixed(node, inputs, narrow_inputs > 0);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = Cast(inputs[i], graph_.type(node.inputs[i]).dtype);
    }
    return Apply(*node.op, inputs, node.attributes);
  }

  Tensors RunMixed(const Node& node, const Tensors& inputs, bool reads_narrow) const {
    std::vector<int64_t> narrowed;
    for (int64_t i = 0; i < std::ssize(node.outputs); ++i) {
      if (only_narrowed_[node.outputs[i]]) narrowed.push_back(i);
    }
    if (narrowed.empty() && !reads_narrow) return {};
    Attributes attributes = node.attributes;
    attributes.Set(kBf16Outputs, narrowed);
    return Apply(*node.op, inputs, attributes);
  }

  const Graph& graph_;
  Rewriter rewriter_;
  Tensors narrow_;                   // By value: the bf16 tensor that it equals, if any.
  std::vector<bool> only_narrowed_;  // By value: whether its one use is a cast to bf16.
};

}  // namespace

Graph StoreBf16(const Graph& graph) {
  const bool has_bf16 =
      std::any_of(graph.values.begin(), graph.values.end(),
                  [](const Value& value) { return value.type.dtype == DType::kBf16; });
  return has_bf16 ? Bf16Storer(graph).Run() : graph;
}

}  // namespace lockstep
