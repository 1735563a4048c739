#include "engine/passes/recognize.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/recognize_attention.h"

namespace lockstep {
namespace {

// If the node makes one number everywhere, as its operands do.
std::optional<double> UniformResult(const Node& node,
                                    const std::vector<std::optional<double>>& numbers) {
  if (IsOp(&node, "constant")) return node.attributes.Real("value");
  std::array<double, 3> x = {};
  if (!node.op->pointwise && node.op->view == nullptr) return std::nullopt;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!numbers[node.inputs[i]]) return std::nullopt;
    x.at(i) = *numbers[node.inputs[i]];
  }
  return node.op->pointwise ? Evaluate(*node.op->pointwise, x[0], x[1], x[2]) : x[0];
}

// Numbers become constants of their users' shapes, and small powers of them products.
Graph FoldNumbers(const Graph& graph) {
  std::vector<std::optional<double>> numbers(graph.values.size());
  Rewriter rewriter(graph);
  return rewriter.Rewrite({.replace = [&](const Node& node) -> Tensors {
    Tensors results;
    if (const std::optional<double> number = UniformResult(node, numbers)) {
      for (ValueId output : node.outputs) {
        numbers[output] = RoundTo(graph.type(output).dtype, *number);
        results.push_back(Full(graph.type(output), *number));
      }
    } else if (IsOp(&node, "pow")) {
      const Tensor& x = rewriter[node.inputs[0]];
      const std::optional<double> power = numbers[node.inputs[1]];
      if (power == 1) return {x};
      if (power == 2) return {x * x};
      if (power == 3) return {x * x * x};
      if (power == -1) return {1 / x};
      if (power == 0.5) return {Sqrt(x)};
      if (power == -0.5) return {1 / Sqrt(x)};
    }
    return results;
  }});
}

Tensor Times(double scale, const Tensor& x) { return NearlyEqual(scale, 1) ? x : x * scale; }

class FormulaFinder {
 public:
  FormulaFinder(const Terms& terms, const Rewriter& rewriter)
      : terms_(terms), rewriter_(rewriter) {}

  // x/2 · (1 + erf(x/√2)), or with the tanh that approximates it. x may itself be a product.
  Tensor GeluAt(const Node& node) const {
    if (!IsOp(&node, "mul")) return {};
    for (ValueId gate : terms_.ProductOf(node.outputs[0]).factors) {
      const auto shifted = terms_.Shifted(gate);
      if (!shifted || shifted->first != 1) continue;
      const Node* erf = terms_.Maker(shifted->second, "erf");
      const Node* tanh = terms_.Maker(shifted->second, "tanh");
      std::optional<ValueId> x;
      if (erf != nullptr) x = Scaled(erf->inputs[0], std::numbers::sqrt2 / 2);
      if (tanh != nullptr) x = GeluCubicOf(tanh->inputs[0]);
      if (!x) continue;
      const Product product = terms_.ProductOf(node.outputs[0], x);
      if (product.factors != std::vector{*x, gate}) continue;
      return Times(2 * product.scale, (erf != nullptr ? Gelu : GeluTanh)(rewriter_[*x]));
    }
    return {};
  }

  // weight · x / sqrt(mean(x²) + epsilon), in any order.
  Tensor RmsNormAt(const Node& node) const {
    for (int side = 0; side < 2 && IsOp(&node, "mul"); ++side) {
      const Tensor& weight = rewriter_[terms_.BeforeBroadcasts(node.inputs[side])];
      const Node* scaled = terms_.Maker(node.inputs[1 - side]);
      const Shape& shape = terms_.ShapeOf(node.outputs[0]);
      if (shape.size() < 2 || weight.shape() != Shape{shape.back()}) continue;
      for (int k = 0; k < 2 && (IsOp(scaled, "mul") || (IsOp(scaled, "div") && k == 0)); ++k) {
        ValueId root = terms_.BeforeBroadcasts(scaled->inputs[1 - k]);
        if (IsOp(scaled, "mul")) {
          const Node* inverse = terms_.Maker(root, "div");
          if (inverse == nullptr || terms_.Number(inverse->inputs[0]) != 1) continue;
          root = inverse->inputs[1];
        }
        if (const std::optional<double> epsilon = EpsilonOfRoot(root, scaled->inputs[k]))
          return RmsNorm(rewriter_[scaled->inputs[k]], weight, *epsilon);
      }
    }
    return {};
  }

  // A bias is added by its product's kernel, unless a reshape stands between them.
  Tensor BiasAt(const Node& node) const {
    for (int side = 0; side < 2 && IsOp(&node, "add"); ++side) {
      const Node* reshape = rewriter_.PrivateProducer(node.inputs[side]);
      if (!IsOp(reshape, "reshape") ||
          !IsOp(rewriter_.PrivateProducer(reshape->inputs[0]), "matmul"))
        continue;
      const Tensor& product = rewriter_[reshape->inputs[0]];
      const Tensor& bias = rewriter_[terms_.BeforeBroadcasts(node.inputs[1 - side])];
      if (bias.shape() == Shape{product.size(-1)})
        return Reshape(product + bias, terms_.ShapeOf(node.outputs[0]));
    }
    return {};
  }

 private:
  // What the value is that multiple of.
  std::optional<ValueId> Scaled(ValueId value, double scale) const {
    const Product product = terms_.Unscaled(value);
    return NearlyEqual(product.scale, scale) ? std::optional(product.factors[0]) : std::nullopt;
  }

  // The x of √(2/π) (x + 0.044715 x³).
  std::optional<ValueId> GeluCubicOf(ValueId value) const {
    const std::optional<ValueId> inner =
        Scaled(value, std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    const Node* sum = inner ? terms_.Maker(*inner, "add") : nullptr;
    for (int side = 0; sum != nullptr && side < 2; ++side) {
      const ValueId x = sum->inputs[side];
      const Product cube = terms_.ProductOf(sum->inputs[1 - side], x);
      if (cube.factors == std::vector{x, x, x} && NearlyEqual(cube.scale, 0.044715)) return x;
    }
    return std::nullopt;
  }

  // If the value is sqrt(mean(x²) + epsilon), over the last axis.
  std::optional<double> EpsilonOfRoot(ValueId value, ValueId x) const {
    const Node* root = terms_.Maker(value, "sqrt");
    const auto shifted = root != nullptr ? terms_.Shifted(root->inputs[0]) : std::nullopt;
    const Shape& shape = terms_.ShapeOf(x);
    if (!shifted) return std::nullopt;
    const std::optional<ValueId> total =
        Scaled(shifted->second, 1 / static_cast<double>(shape.back()));
    const Node* sum = total ? terms_.Maker(*total, "sum") : nullptr;
    if (sum == nullptr || sum->attributes.Ints("axes") != Axes{std::ssize(shape) - 1})
      return std::nullopt;
    const Node* square = terms_.Maker(sum->inputs[0], "mul");
    if (square == nullptr || square->inputs != std::vector{x, x}) return std::nullopt;
    return shifted->first;
  }

  const Terms& terms_;
  const Rewriter& rewriter_;
};

}  // namespace

Graph Recognize(const Graph& forward, MaskKinds& masks) {
  const Graph graph = FoldNumbers(forward);
  const Terms terms(graph);
  Rewriter rewriter(graph);
  const FormulaFinder formulas(terms, rewriter);
  AttentionFinder attention(graph, terms, rewriter, masks);
  const auto replace = [&](const Node& node) {
    if (graph.type(node.outputs[0]).dtype != DType::kF32) return Tensors();
    Tensor found = attention.At(node);
    if (!found.defined()) found = formulas.GeluAt(node);
    if (!found.defined()) found = formulas.RmsNormAt(node);
    if (!found.defined()) found = formulas.BiasAt(node);
    return found.defined() ? Tensors{found} : Tensors();
  };
  return Verified(rewriter.Rewrite({.replace = replace}), "recognize");
}

}  // namespace lockstep
