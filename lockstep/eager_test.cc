#include <future>

#include "gmock/gmock.h"
#include "kernels/base/file/test_folder.h"
#include "lockstep/lockstep.h"

namespace lockstep {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

Tensor Pair(double a, double b) { return Tensor({DType::kF32, {2}}, {a, b}); }

TEST(EagerScope, TensorsOutliveItAndItsSeedFixesTheDraws) {
  const auto draw = [](uint32_t seed) {
    const EagerScope eager("cpu", seed);
    return StandardNormal({4});
  };
  EXPECT_EQ(draw(1).ToVector(), draw(1).ToVector());
  EXPECT_NE(draw(1).ToVector(), draw(2).ToVector());
  const EagerScope eager;
  EXPECT_NE(StandardNormal({4}).ToVector(), StandardNormal({4}).ToVector());
  EXPECT_THAT(ErrorOf([] { const EagerScope other("cuda:-1"); }), HasSubstr("unknown device"));
}

TEST(EagerScope, NestsOnOneThreadAndIsRefusedToAnother) {
  const auto on_another_thread = [] {
    std::async(std::launch::async, [] { const EagerScope eager; }).get();
  };
  on_another_thread();
  const EagerScope outer;
  const EagerScope inner;
  EXPECT_THAT(ErrorOf(on_another_thread), HasSubstr("another thread"));
}

TEST(Optimizer, SgdKeepsItsMomentumAndFollowsTheLearningRate) {
  const EagerScope eager;
  const Tensor x = Pair(1, 2).RequireGrad();
  Sgd optimizer({x}, 0.25, {.momentum = 0.5});
  optimizer.Minimize(Sum(x * x));  // The velocity is [2, 4].
  EXPECT_THAT(x.ToVector(), ElementsAre(0.5, 1));
  optimizer.SetLearningRate(1);
  optimizer.Minimize(Sum(x * x));  // And again.
  EXPECT_THAT(x.ToVector(), ElementsAre(-1.5, -3));
}

TEST(Optimizer, AdamWCountsTheStepsOfEachParameter) {
  const EagerScope eager;
  const Tensor always = Pair(0, 0).RequireGrad();
  const Tensor late = Pair(0, 0).RequireGrad();
  AdamW optimizer({always, late}, 0.1, {.weight_decay = 0});
  optimizer.Minimize(Sum(always));
  EXPECT_THAT(late.ToVector(), ElementsAre(0, 0));
  optimizer.Step({Pair(1, 1), Pair(3, -5)});
  // Under a steady gradient, each step is as long as the learning rate.
  EXPECT_THAT(always.ToVector(), testing::Each(DoubleNear(-0.2, 1e-6)));
  EXPECT_THAT(late.ToVector(), ElementsAre(DoubleNear(-0.1, 1e-6), DoubleNear(0.1, 1e-6)));
}

TEST(Optimizer, SaysWhatItCannotUse) {
  const EagerScope eager;
  const Tensor x = Pair(1, 2).RequireGrad();
  EXPECT_THAT(ErrorOf([&] { AdamW({x}, -1); }), HasSubstr("learning rate is -1"));
  EXPECT_THAT(ErrorOf([&] { AdamW({x}, 1, {.beta2 = 1}); }), HasSubstr("beta2 is 1"));
  EXPECT_THAT(ErrorOf([&] { Sgd({x}, 1).Step({}); }), HasSubstr("0 gradients for 1"));
  EXPECT_THAT(ErrorOf([&] { Sgd({x}, 1).Step({Sum(x)}); }), HasSubstr("its parameter is f32[2]"));
  EXPECT_THAT(ErrorOf([&] { Sgd({x}, 1).Minimize(Sum(Pair(1, 2))); }), HasSubstr("off the tape"));
  nn::Linear fresh(2, 2);
  EXPECT_THAT(ErrorOf([&] { Parameters(fresh); }), HasSubstr("call Initialize"));
}

TEST(Weights, LoadIntoAModuleWithOrWithoutValues) {
  const EagerScope eager;
  const std::string file = TestPath("weights.safetensors");
  nn::Linear saved(2, 3);
  saved.Initialize(1);
  SaveWeights(saved, file);

  nn::Linear empty(2, 3);
  LoadWeights(empty, file);
  EXPECT_EQ(empty(Pair(1, 2)).ToVector(), saved(Pair(1, 2)).ToVector());
  EXPECT_TRUE(Parameters(empty)[0].requires_grad());

  nn::Linear other(2, 3);
  other.Initialize(2);
  const Tensor held = Parameters(other)[0];
  LoadWeights(other, file);
  EXPECT_EQ(held.ToVector(), Weights(saved).at("weight").ToVector());

  nn::Linear wider(2, 4);
  EXPECT_THAT(ErrorOf([&] { LoadWeights(wider, file); }), HasSubstr("wrong shape"));
}

}  // namespace
}  // namespace lockstep
