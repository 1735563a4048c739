#include "engine/passes/recognize.h"

#include <cmath>
#include <numbers>

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/tensor/trace.h"
#include "engine/testing/tensors.h"

namespace lockstep {
namespace {

using Formula = std::function<Tensor(const Tensor& x, const Tensor& other)>;

// The ops that are left. The result must be what the formula gives as it is written.
std::vector<std::string> RecognizedOps(const Shape& shape, const Shape& other,
                                       const Formula& formula) {
  const TestDevice device;
  Draws draws(1);
  const NamedTensors inputs = {{"x", draws.Values({DType::kF32, shape})},
                               {"other", draws.Values({DType::kF32, other})}};
  const Graph graph = [&] {
    Trace trace;
    trace.Output("y", formula(trace.Input("x", {DType::kF32, shape}),
                              trace.Input("other", {DType::kF32, other})));
    MaskKinds masks;
    return Recognize(trace.Finish(), masks);
  }();
  EXPECT_THAT(RunGraph(graph, inputs).at("y"),
              Near(formula(inputs.at("x"), inputs.at("other")).ToVector(), 1e-5));
  return OpNames(graph);
}

// With `mask` between the scores and their softmax.
bool IsFusedWith(const Formula& mask, const Shape& shape = {2, 3, 4, 5}) {
  const std::vector<std::string> ops =
      RecognizedOps(shape, {4, 4}, [&](const Tensor& x, const Tensor& other) {
        return Matmul(Softmax(mask(Matmul(x * 0.5, Transpose(Tanh(x))) / 3, other)), Exp(x));
      });
  return std::ranges::count(ops, "attention") == 1 && std::ranges::count(ops, "softmax") == 0;
}

Tensor Visible(int64_t diagonal = 0) {
  return Triangle(Full({DType::kBool, {4, 4}}, 1), Half::kLower, diagonal);
}

TEST(Recognize, FindsAttentionThatHidesNothingOrWhatComesLater) {
  using T = const Tensor&;
  for (const Shape& shape :
       {Shape{2, 3, 4, 5}, Shape{2, 4, 5}, Shape{4, 5}, Shape{2, 1, 3, 4, 5}}) {
    EXPECT_TRUE(IsFusedWith([](T scores, T) { return scores; }, shape));
    EXPECT_TRUE(
        IsFusedWith([](T scores, T) { return Where(Visible(), scores, -INFINITY); }, shape));
  }
  EXPECT_TRUE(IsFusedWith([](T scores, T) { return Where(LogicalNot(Visible()), -1e9, scores); }));
  EXPECT_TRUE(IsFusedWith([](T scores, T) { return scores + Where(Visible(), 0, -3e38); }));
  EXPECT_TRUE(
      IsFusedWith([](T scores, T) { return (1 - Cast(Visible(), DType::kF32)) * -1e4 + scores; }));
  EXPECT_TRUE(IsFusedWith([](T scores, T) { return Where(Visible(9), scores, -INFINITY); }));
}

TEST(Recognize, LeavesAttentionWithAnyOtherMask) {
  using T = const Tensor&;
  EXPECT_FALSE(IsFusedWith([](T scores, T) { return Where(Visible(1), scores, -INFINITY); }));
  EXPECT_FALSE(IsFusedWith([](T scores, T) { return Where(Visible(), scores, -5); }));
  EXPECT_FALSE(IsFusedWith([](T scores, T) { return scores + Iota(DType::kF32, 4); }));
  EXPECT_FALSE(
      IsFusedWith([](T scores, T bias) { return Where(Visible(), scores + bias, -INFINITY); }));
  EXPECT_FALSE(IsFusedWith([](T scores, T) { return Transpose(scores); }));
}

TEST(Recognize, FindsBothGelusButNoFormulaThatIsOnlyLikeThem) {
  using testing::Contains;
  using T = const Tensor&;
  const auto approximate = [](double cubic) {
    return [=](T a, T b) {
      const Tensor x = a * b;
      return 0.5 * x * (1 + Tanh(std::sqrt(2 / std::numbers::pi) * (x + cubic * Pow(x, 3))));
    };
  };
  EXPECT_THAT(RecognizedOps({7}, {7}, approximate(0.044715)),
              testing::ElementsAre("mul", "gelu_tanh"));
  EXPECT_THAT(RecognizedOps({7}, {7}, approximate(0.045)), Contains("tanh"));
  EXPECT_THAT(
      RecognizedOps({7}, {7}, [](T x, T) { return x * (Erf(x / std::numbers::sqrt2) + 1) * 0.5; }),
      Contains("gelu"));
  EXPECT_THAT(RecognizedOps({7}, {7},
                            [](T x, T y) { return y * (Erf(x / std::numbers::sqrt2) + 1) * 0.5; }),
              Contains("erf"));
}

TEST(Recognize, FindsTheRootMeanSquareNormOnlyOverTheLastAxis) {
  const auto over = [](int64_t axis) {
    return RecognizedOps({3, 4, 4}, {4}, [=](const Tensor& x, const Tensor& weight) {
      return weight * (x * Pow(Mean(Pow(x, 2), {axis}, KeepAxes::kYes) + 1e-2, -0.5));
    });
  };
  EXPECT_THAT(over(-1), testing::Contains("rms_norm"));
  EXPECT_THAT(over(1), testing::Not(testing::Contains("rms_norm")));
}

}  // namespace
}  // namespace lockstep
