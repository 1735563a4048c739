#include <filesystem>
#include <random>

#include "engine/formats/test_files.h"
#include "gmock/gmock.h"
#include "kernels/base/file/test_folder.h"
#include "lockstep/lockstep.h"

namespace lockstep {
namespace {

constexpr int64_t kBatch = 8;
constexpr int64_t kSamples = 8 * kBatch + 5;  // The last batch is another size.
constexpr int64_t kFeatures = 6;
constexpr int kSeed = 3;

class GatedBlock : public Module {
 private:
  Tensor Forward(const Tensor& x) const override {
    const Tensors halves = Split(up_(norm_(x)), -1, {16, 16});
    return x + gain_ * down_(Silu(halves[0]) * halves[1]);
  }

  const Tensor& gain_ = AddParameter("gain", {kFeatures}, nn::Constant(0.5));
  const Module& norm_ = Add<nn::LayerNorm>("norm", kFeatures);
  const Module& up_ = Add<nn::Linear>("up", kFeatures, 32);
  const Module& down_ = Add<nn::Linear>("down", 16, kFeatures);
};

class Gated : public Module {
 private:
  Tensor Forward(const Tensor& x) const override { return head_(second_(first_(x))); }

  const Module& first_ = Add<GatedBlock>("blocks.0");
  const Module& second_ = Add<GatedBlock>("blocks.1");
  const Module& head_ = Add<nn::Linear>("head", kFeatures, 3);
};

Tensor MeanCrossEntropy(const Tensor& outputs, const Tensor& targets) {
  return Mean(CrossEntropy(outputs, targets), {0});
}

Tensor WithSmallLogits(const Tensor& outputs, const Tensor& targets) {
  return MeanCrossEntropy(outputs, targets) + 0.3 * Mean(Square(outputs), {0, 1});
}

class Launched : public testing::Test {
 protected:
  Launched() {
    std::mt19937 random(kSeed);
    for (float& value : inputs_) value = std::uniform_real_distribution<float>(-1, 1)(random);
    for (int32_t& label : labels_) label = static_cast<int32_t>(random() % 3);
    WriteTestFile("x.npy", NpyFile("<f4", {kSamples, kFeatures}, BytesOf(inputs_)));
    WriteTestFile("y.npy", NpyFile("<i4", {kSamples}, BytesOf(labels_)));
  }

  TrainingRun LaunchWith(Module& model, LaunchOptions options) const {
    const std::string job = WriteTestFile("job.yaml", R"(
seed: 3
data:
  format: npy
  shuffle: false
  drop_last: false
  train: {inputs: x.npy, targets: y.npy}
  eval: {inputs: x.npy, targets: y.npy}
train: {batch: 8, epochs: 1}
optimizer: {type: adamw, lr: 0.01, weight_decay: 0.01}
schedule: {type: constant}
cluster: {workers: 1, device: cpu}
)");
    options.overrides.push_back("output=" + TestPath("a run"));
    options.trainctl = std::filesystem::absolute("scheduler/cli/trainctl");
    return Launch(model, job, options);
  }

  // The run's losses and weights are those of an eager loop from Initialize(seed).
  void ExpectAsEager(const TrainingRun& run, uint32_t seed,
                     Tensor (*loss_of)(const Tensor&, const Tensor&)) const {
    Gated model;
    model.Initialize(seed);
    AdamW optimizer(Parameters(model), 0.01);
    const Tensor x({DType::kF32, {kSamples, kFeatures}}, {inputs_.begin(), inputs_.end()});
    const Tensor y({DType::kI32, {kSamples}}, {labels_.begin(), labels_.end()});
    ASSERT_EQ(run.steps.size(), 9);
    for (const TrainingRun::Step& step : run.steps) {
      const int64_t begin = (step.step - 1) * kBatch;
      const int64_t end = std::min(begin + kBatch, kSamples);
      const Tensor loss = loss_of(model(Slice(x, 0, begin, end)), Slice(y, 0, begin, end));
      EXPECT_NEAR(step.loss, loss.item(), 1e-5) << "step " << step.step;
      optimizer.Minimize(loss);
    }
    ASSERT_EQ(run.evaluations.size(), 1);
    EXPECT_NEAR(run.evaluations[0].loss, loss_of(model(x), y).item(), 1e-5);
    Gated trained;
    LoadWeights(trained, run.weights);
    EXPECT_THAT(trained(x).ToVector(),
                testing::Pointwise(testing::DoubleNear(1e-4), model(x).ToVector()));
  }

 private:
  EagerScope eager_;
  std::vector<float> inputs_ = std::vector<float>(kSamples * kFeatures);
  std::vector<int32_t> labels_ = std::vector<int32_t>(kSamples);
};

TEST_F(Launched, ShardedOverTwoWorkersItMatchesItsEagerLoop) {
  Gated model;  // The workers draw its first weights, from the job's seed.
  ExpectAsEager(
      LaunchWith(model, {.overrides = {"cluster.workers=2", "parallel={data: 2, shard: all}"}}),
      kSeed, MeanCrossEntropy);
}

TEST_F(Launched, InAPipelineWithItsOwnLossAndValuesItMatchesItsEagerLoop) {
  Gated model;
  model.Initialize(11);
  ExpectAsEager(LaunchWith(model, {.overrides = {"cluster.workers=2", "parallel={pipeline: 2}"},
                                   .loss = WithSmallLogits}),
                11, WithSmallLogits);
}

TEST_F(Launched, TheSameModelResumesAndAnotherIsRefused) {
  Gated model;
  model.Initialize(1);
  EXPECT_EQ(LaunchWith(model, {.overrides = {"train={batch: 8, steps: 4}"}}).steps.size(), 4);
  const TrainingRun resumed = LaunchWith(model, {.overrides = {"train={batch: 8, steps: 6}"}});
  EXPECT_EQ(resumed.steps.size(), 6);
  model.Initialize(2);
  EXPECT_THAT(ErrorOf([&] { LaunchWith(model, {.overrides = {"train={batch: 8, steps: 8}"}}); }),
              testing::HasSubstr("a run of a different job"));
  ExpectAsEager(LaunchWith(model, {.fresh = true}), 2, MeanCrossEntropy);
}

TEST_F(Launched, FaultsAreErrorsThatNameTheirCause) {
  Gated model;
  EXPECT_THAT(ErrorOf([&] { LaunchWith(model, {.overrides = {"optimizer.rate=1"}}); }),
              testing::HasSubstr("optimizer.rate"));
  EXPECT_THAT(ErrorOf([&] { Launch(model, "job.yaml", {.trainctl = "no-such-trainctl"}); }),
              testing::HasSubstr("is not on PATH"));
  nn::Function branches([](const Tensor& x) { return Sum(x).item() > 0 ? x : -x; });
  EXPECT_THAT(ErrorOf([&] { LaunchWith(branches, {}); }), testing::HasSubstr("traced tensor"));
}

}  // namespace
}  // namespace lockstep
