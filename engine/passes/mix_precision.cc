#include "engine/passes/mix_precision.h"

#include <algorithm>

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/rewriter.h"

namespace lockstep {
namespace {

Tensor RoundToBf16(const Tensor& x) { return Cast(Cast(x, DType::kBf16), DType::kF32); }

class PrecisionMixer {
 public:
  explicit PrecisionMixer(const Graph& graph)
      : graph_(graph), rewriter_(graph), facts_(graph.values.size()) {}

  Graph Run() {
    FindUses();
    for (const Node& node : graph_.nodes) Classify(node);
    return rewriter_.Rewrite({.replace = [this](const Node& node) { return Replace(node); }});
  }

 private:
  struct Facts {
    int uses = 0;
    const Node* user = nullptr;  // The only one, if it has one use.
    bool exported = false;       // It is an output, or a term of one.
    bool coarse = false;         // It needs no more than bf16's precision.
    bool rounded = false;        // Every user reads it rounded.
    bool has_copy = false;       // Some read it rounded, and others need not.
    Tensor copy;
  };

  bool Concerns(const Node& node, ValueId value) const {
    const TensorType& type = graph_.type(value);
    return type.dtype == DType::kF32 &&
           type.shape.size() == graph_.type(node.outputs[0]).shape.size();
  }

  bool AddsBias(const Node* node) const {
    return IsOp(node, "add") && IsOp(rewriter_.PrivateProducer(node->inputs[0]), "matmul") &&
           IsOp(rewriter_.Producer(node->inputs[1]), "broadcast");
  }

  void FindUses() {
    for (const Port& output : graph_.outputs) facts_[output.value].exported = true;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const bool exports = (OnlyMoves(*node) || IsOp(&*node, "add")) &&
                           std::any_of(node->outputs.begin(), node->outputs.end(),
                                       [&](ValueId value) { return facts_[value].exported; });
      for (ValueId input : node->inputs) {
        Facts& facts = facts_[input];
        facts.user = facts.uses++ == 0 ? &*node : nullptr;
        facts.exported = facts.exported || exports;
      }
    }
  }

  // Constants and broadcast parameters have no say.
  bool FollowsCoarseInputs(const Node& node) const {
    bool any = false;
    for (ValueId input : node.inputs) {
      if (!Concerns(node, input)) continue;
      const Node* producer = rewriter_.Producer(input);
      if (facts_[input].coarse) {
        any = true;
      } else if (!IsOp(producer, "constant") && !IsOp(producer, "broadcast")) {
        return false;
      }
    }
    return any;
  }

  // A value that will stay in registers is not worth rounding. A bias's sum leaves them, as the end
  // of its product.
  bool IsPassedOn(const Node& node, ValueId value) const {
    const Node* user = facts_[value].user;
    if (user == nullptr || AddsBias(&node)) return false;
    return node.op->pointwise ? user->op->pointwise || IsOp(user, "sum") : AddsBias(user);
  }

  void Classify(const Node& node) {
    if (OnlyMoves(node)) {
      const bool rounded = std::all_of(node.inputs.begin(), node.inputs.end(),
                                       [&](ValueId input) { return facts_[input].rounded; });
      for (ValueId output : node.outputs) facts_[output].coarse = facts_[output].rounded = rounded;
      return;
    }
    const Precision precision = node.op->precision;
    for (ValueId input : node.inputs) {
      if (IsFactor(node, input)) WantCopy(input);
    }
    for (ValueId output : node.outputs) {
      Facts& facts = facts_[output];
      facts.coarse = Concerns(node, output) && !facts.exported &&
                     (precision == Precision::kReduced ||
                      (precision == Precision::kFollows && output == node.outputs[0] &&
                       FollowsCoarseInputs(node)));
      facts.rounded = facts.coarse && !IsPassedOn(node, output);
    }
  }

  // A bias is rounded too, since libraries want it in the type of the result.
  bool IsFactor(const Node& node, ValueId input) const {
    if (node.op->precision == Precision::kReduced) return Concerns(node, input);
    return AddsBias(&node) && input == node.inputs[1] && facts_[node.inputs[0]].coarse;
  }

  // The copy is made behind any views, so that a weight and its transpose share one.
  const Node* ViewOf(ValueId value) const {
    const Node* producer = rewriter_.Producer(value);
    const bool is_view = producer != nullptr && producer->op->view != nullptr;
    return is_view && producer->outputs.size() == 1 ? producer : nullptr;
  }

  void WantCopy(ValueId value) {
    while (ViewOf(value) != nullptr) value = ViewOf(value)->inputs[0];
    facts_[value].has_copy = !facts_[value].rounded;
  }

  Tensor Rounded(ValueId value) {
    Facts& facts = facts_[value];
    if (facts.rounded) return rewriter_[value];
    if (facts.copy.defined()) return facts.copy;
    const Node* view = ViewOf(value);
    facts.copy = view == nullptr
                     ? RoundToBf16(rewriter_[value])
                     : Apply(*view->op, {Rounded(view->inputs[0])}, view->attributes)[0];
    return facts.copy;
  }

  Tensors Replace(const Node& node) {
    Tensors inputs;
    for (ValueId input : node.inputs) {
      inputs.push_back(IsFactor(node, input) ? Rounded(input) : rewriter_[input]);
    }
    Tensors results = Apply(*node.op, inputs, node.attributes);
    for (size_t i = 0; i < results.size(); ++i) {
      Facts& facts = facts_[node.outputs[i]];
      if (facts.rounded && !OnlyMoves(node)) results[i] = RoundToBf16(results[i]);
      // At once, so that it fuses with what made the value.
      if (facts.has_copy) facts.copy = RoundToBf16(results[i]);
    }
    return results;
  }

  const Graph& graph_;
  Rewriter rewriter_;
  std::vector<Facts> facts_;  // By value.
};

}  // namespace

Graph MixPrecision(const Graph& graph) {
  return Verified(PrecisionMixer(graph).Run(), "mix precision");
}

}  // namespace lockstep
