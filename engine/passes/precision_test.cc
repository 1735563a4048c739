#include "engine/graph/text.h"
#include "engine/passes/differentiate.h"
#include "engine/passes/fuse.h"
#include "engine/passes/mix_precision.h"
#include "engine/testing/tensors.h"

namespace lockstep {
namespace {

// Each node that computes, as its op and the types of what it reads and writes.
std::vector<std::string> Signatures(const Graph& graph) {
  std::vector<std::string> signatures;
  for (const Node& node : graph.nodes) {
    if (node.op->view != nullptr) continue;
    std::string& text = signatures.emplace_back(node.op->name);
    for (ValueId input : node.inputs) text.append(" ").append(NameOf(graph.type(input).dtype));
    text += " ->";
    for (ValueId output : node.outputs) text.append(" ").append(NameOf(graph.type(output).dtype));
  }
  return signatures;
}

Graph ResidualBlock() {
  return ParseGraph(R"(
    x = input f32[4,6]
    gain = input f32[6]
    shift = input f32[6]
    w = input f32[6,6]
    bias = input f32[6]
    n, mean, variance = layer_norm x, gain, shift epsilon=0.00001
    p = matmul n, w
    b = broadcast bias shape=[4,6]
    h = add p, b
    a = gelu h
    t = permute w axes=[1,0]
    q = matmul a, t
    y = add x, q
    s = mul y, y
    total = sum s axes=[0,1]
    output $loss = total)");
}

TEST(MixPrecision, ActivationsAreStoredAsBf16AndTheResidualStreamIsNot) {
  EXPECT_THAT(Signatures(Fuse(MixPrecision(ResidualBlock()))),
              testing::ElementsAre("layer_norm f32 f32 f32 -> bf16 f32 f32",
                                   "fused f32 -> bf16",  // One copy serves w and its transpose.
                                   "fused f32 -> bf16", "matmul_add bf16 bf16 bf16 -> bf16",
                                   "fused bf16 -> bf16", "matmul bf16 bf16 -> bf16",
                                   "fused_sum bf16 f32 -> f32"));
}

TEST(MixPrecision, TheTermsOfAParametersGradientAreNeverRounded) {
  const std::vector<std::string> nodes =
      Signatures(Fuse(MixPrecision(Differentiate(ResidualBlock(), {"w", "bias", "gain"}))));
  EXPECT_THAT(nodes, testing::Contains("matmul bf16 bf16 -> f32").Times(2));
  EXPECT_THAT(nodes, testing::Contains("layer_norm_grad bf16 f32 f32 f32 f32 -> f32 f32 f32"));
}

TEST(MixPrecision, MovesResultsByAboutBf16sPrecision) {
  const TestDevice device;
  const Graph graph = Differentiate(ResidualBlock(), {"w", "bias", "gain"});
  Draws draws(5);
  NamedTensors inputs;
  for (const auto& [name, value] : graph.inputs)
    inputs[name] = draws.Values(graph.type(value), -1, 1);
  const NamedValues exact = RunGraph(graph, inputs);
  const NamedValues mixed = RunGraph(MixPrecision(graph), inputs);
  for (const Port& output : graph.outputs) {
    EXPECT_THAT(mixed.at(output.name), Near(exact.at(output.name), 0.02)) << output.name;
    EXPECT_THAT(mixed.at(output.name), testing::Not(Near(exact.at(output.name), 1e-6)))
        << output.name;
  }
}

TEST(StoreBf16, ViewsAndConcatenationsMoveTheNarrowValue) {
  const Graph graph = ParseGraph(R"(
    x = input bf16[2,4]
    wide = cast x dtype="f32"
    left, right = split wide axis=1 sizes=[1,3]
    swapped = concat right, left axis=1
    y = softmax swapped
    output y)");
  EXPECT_THAT(Signatures(Fuse(graph)),
              testing::ElementsAre("concat bf16 bf16 -> bf16", "softmax bf16 -> f32"));
}

}  // namespace
}  // namespace lockstep
