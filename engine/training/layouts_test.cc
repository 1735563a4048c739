// Every way to lay a job over its workers gives what one device does.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "comm/testing/ranks.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/training/experiment.h"

namespace lockstep {
namespace {

std::string Describe(const Parallelism& mesh) {
  return absl::StrCat("data", mesh.data, "_tensor", mesh.tensor, "_pipeline", mesh.pipeline, "_",
                      NameOf(mesh.shard), mesh.recompute ? "_recompute" : "");
}

Experiment Mlp() {
  return WithConfig(
      SequentialConfig{{layer::Linear{7}, layer::Tanh{}, layer::Dropout{0.2}, layer::Linear{6},
                        layer::LayerNorm{}, layer::Gelu{}, layer::Linear{kClasses}}},
      {DType::kF32, {9}}, {});
}

Experiment Gpt2OfThreeHeads(double dropout) {
  return WithConfig(Gpt2Config{kClasses, 8, 3, 3, 12, dropout}, {DType::kI32, {6}}, {6});
}

void ExpectTheResultOfOneDevice(const Experiment& experiment, const Parallelism& mesh) {
  SCOPED_TRACE(
      absl::StrCat(Describe(mesh), ", micro-batch ", experiment.recipe.micro_batch.value_or(0)));
  const NamedValues compiled = TrainCompiled(experiment, mesh);
  for (const auto& [name, values] : TrainEagerly(experiment))
    ASSERT_THAT(compiled.at(name), Near(values, 2e-5)) << name;
}

class EachLayout : public testing::TestWithParam<Parallelism> {
 protected:
  // Seven samples make micro-batches that are short, and leave some replicas idle.
  static void ExpectAnyMicroBatchToMatch(Experiment experiment) {
    for (const std::optional<int64_t> micro_batch : {std::optional<int64_t>(), {2}, {5}}) {
      experiment.recipe.micro_batch = micro_batch;
      ExpectTheResultOfOneDevice(Clipped(experiment), GetParam());
    }
  }
};

TEST_P(EachLayout, TrainsAnMlp) { ExpectAnyMicroBatchToMatch(Mlp()); }
TEST_P(EachLayout, TrainsAConvNetWithBatchNorm) { ExpectAnyMicroBatchToMatch(DeepConvNet()); }
TEST_P(EachLayout, TrainsGpt2) { ExpectAnyMicroBatchToMatch(Gpt2OfThreeHeads(0)); }
TEST_P(EachLayout, TrainsGpt2WithTheSameDropoutMasks) {
  ExpectAnyMicroBatchToMatch(Gpt2OfThreeHeads(0.2));
}
TEST_P(EachLayout, TrainsLlama) {
  ExpectAnyMicroBatchToMatch(SmallLlama(GetParam().pipeline != 3));
}

TEST_P(EachLayout, ClipsByOneNormInWhichReplicatedAndTiedWeightsCountOnce) {
  Experiment experiment = Clipped(Gpt2OfThreeHeads(0));
  experiment.recipe.optimizer = SgdConfig{};
  experiment.batches = {};
  const NamedValues before = TrainCompiled(experiment, GetParam());
  experiment.batches = {7};
  const NamedValues after = TrainCompiled(experiment, GetParam());
  double squares = 0;
  for (const auto& [name, values] : before) {
    for (size_t i = 0; i < values.size(); ++i)
      squares += std::pow(after.at(name)[i] - values[i], 2);
  }
  ASSERT_GT(after.at("norm")[0], 0.5);
  EXPECT_NEAR(std::sqrt(squares), 0.1 * kTestRate, 1e-6);
}

TEST_P(EachLayout, FollowsOneDeviceInBf16) {
  for (Experiment experiment : {Gpt2OfThreeHeads(0), SmallLlama(true), DeepConvNet()}) {
    experiment.recipe.bf16 = true;
    experiment.recipe.micro_batch = 2;
    EXPECT_THAT(TrainCompiled(experiment, GetParam()).at("loss"),
                Near(TrainCompiled(experiment).at("loss"), 5e-3));
  }
}

TEST_P(EachLayout, LeavesAllStateUntouchedByANan) {
  Experiment clean = DeepConvNet();
  clean.batches = {7};
  Experiment poisoned = clean;
  poisoned.batches = {7, 7};
  poisoned.poisoned_step = 2;
  NamedValues after = TrainCompiled(poisoned, GetParam());
  after["loss"].pop_back();
  after["norm"].pop_back();
  EXPECT_TRUE(after == TrainCompiled(clean, GetParam()));
}

INSTANTIATE_TEST_SUITE_P(, EachLayout,
                         testing::Values(Parallelism{.data = 3, .shard = Shard::kOptimizer},
                                         Parallelism{.data = 3, .shard = Shard::kAll},
                                         Parallelism{.tensor = 2}, Parallelism{.pipeline = 3},
                                         Parallelism{.recompute = true}, Parallelism{2, 2, 2},
                                         Parallelism{2, 2, 2, Shard::kOptimizer},
                                         Parallelism{2, 2, 2, Shard::kAll, true}),
                         [](const auto& row) { return Describe(row.param); });

// It mixes the newest features with any earlier ones, and may use an earlier layer's weight.
class TangledLayer : public Module {
 public:
  TangledLayer(Draws& draws, int64_t width, std::shared_ptr<Tensors> history,
               const Tensor* earlier_weight)
      : kind_(draws.Int(0, 6)),
        source_(draws.Int(0, 100)),
        history_(std::move(history)),
        square_(earlier_weight != nullptr && draws.Int(0, 3) == 0
                    ? *earlier_weight
                    : AddParameter("square", {width, width}, nn::FanInUniform(width))),
        up_(Add<nn::Linear>("up", width, 12, draws.Flip())),
        down_(Add<nn::Linear>("down", 6, width, draws.Flip())),
        norm_(draws.Flip() ? static_cast<const Module&>(Add<nn::LayerNorm>("norm", width))
                           : Add<nn::RmsNorm>("norm", width, 0.1)) {}

  const Tensor& square() const { return square_; }

 private:
  Tensor Forward(const Tensor& x) const override {
    history_->push_back(x);
    const Tensor& other = (*history_)[source_ % history_->size()];
    const Tensor product = Matmul(x, kind_ % 2 == 0 ? square_ : Transpose(square_));
    if (kind_ == 0) return Tanh(product) + other;
    if (kind_ == 1) return Softmax(product) * norm_(other);
    const Tensors halves = Split(up_(norm_(x)), -1, {6, 6});
    if (kind_ == 2)
      return product + down_(Dropout(Silu(halves[0]) * halves[1], training() ? 0.3 : 0));
    if (kind_ == 3)
      return other - down_(Concat({Slice(halves[0], -1, 0, 2), Slice(halves[1], -1, 2, 6)}, -1));
    if (kind_ == 4) return product * Max(Tanh(down_(halves[1])), {-1}, KeepAxes::kYes);
    const auto heads = [&](const Tensor& y) {
      return Transpose(Reshape(y, {x.size(0), x.size(1), 3, 2}), 1, 2);
    };
    const Tensor attended =
        Attention(heads(halves[0]), heads(halves[1]), heads(halves[1]), {.causal = kind_ == 5});
    return other + down_(Reshape(Transpose(attended, 1, 2), halves[0].shape()));
  }

  int64_t kind_;
  size_t source_;
  std::shared_ptr<Tensors> history_;
  const Tensor& square_;
  const Module& up_;
  const Module& down_;
  const Module& norm_;
};

class Tangle : public Module {
 public:
  explicit Tangle(int seed) {
    Draws draws(seed);
    const int64_t width = draws.Int(3, 8);
    layers_.push_back(&Add<nn::Embedding>("tokens", kClasses, width, nn::Normal(1)));
    const Tensor* weight = nullptr;
    for (int64_t i = draws.Int(2, 5); i > 0; --i) {
      const auto& layer =
          Add<TangledLayer>(absl::StrCat("layers.", i), draws, width, history_, weight);
      if (weight == nullptr || draws.Flip()) weight = &layer.square();
      layers_.push_back(&layer);
    }
    layers_.push_back(&Add<nn::Linear>("head", width, kClasses));
  }

 private:
  Tensor Forward(const Tensor& ids) const override {
    Tensor x = ids;
    for (const Module* layer : layers_) x = (*layer)(x);
    history_->clear();
    return x;
  }

  std::shared_ptr<Tensors> history_ = std::make_shared<Tensors>();
  std::vector<const Module*> layers_;
};

Experiment TangledExperiment(int seed, Draws& draws) {
  const int64_t length = draws.Int(1, 4);
  return Clipped({[seed] { return std::make_unique<Tangle>(seed); },
                  {DType::kI32, {length}},
                  {length},
                  {draws.Int(3, 9), draws.Int(2, 9)}});
}

Parallelism DrawMesh(Draws& draws, const Experiment& experiment) {
  const auto blocks =
      std::ssize(TracedModel(experiment.model(), experiment.Spec(), Loss::kCrossEntropy).blocks());
  Parallelism mesh;
  do {
    mesh = {static_cast<int>(draws.Int(1, 3)),
            static_cast<int>(draws.Int(1, experiment.recipe.reproducible ? 1 : 3)),
            static_cast<int>(draws.Int(1, std::min<int64_t>(blocks, 4))),
            static_cast<Shard>(draws.Int(0, 2)), draws.Flip()};
  } while (mesh.ranks() > 12);
  return mesh;
}

TEST(Layouts, RandomGraphsOnRandomMeshesMatchOneDevice) {
  for (int seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Draws draws(seed);
    Experiment experiment = TangledExperiment(seed, draws);
    if (draws.Int(0, 2) > 0) experiment.recipe.micro_batch = draws.Int(1, 4);
    ExpectTheResultOfOneDevice(experiment, DrawMesh(draws, experiment));
  }
}

TEST(ReproducibleJob, TrainsAsAnEagerLoopDoes) {
  for (const Experiment& experiment : {DeepConvNet(), Gpt2OfThreeHeads(0.2)})
    ExpectTheResultOfOneDevice(Reproducible(experiment, 2), {3, 1, 2});
}

TEST(ReproducibleJob, HasTheBitsOfOneDeviceOnEveryLayout) {
  const std::vector<Parallelism> meshes = {{.data = 2},
                                           {.data = 3, .shard = Shard::kOptimizer},
                                           {.data = 5, .shard = Shard::kAll},
                                           {.pipeline = 3},
                                           {.recompute = true},
                                           {3, 1, 2, Shard::kAll, true}};
  for (const Experiment& plain : {Mlp(), DeepConvNet(), Gpt2OfThreeHeads(0.2), SmallLlama(true)}) {
    for (const bool bf16 : {false, true}) {
      Experiment experiment = Reproducible(plain, bf16 ? 5 : 2);
      experiment.recipe.bf16 = bf16;
      experiment.recipe.optimizer = AdamWConfig{};
      const NamedValues alone = TrainCompiled(experiment);
      for (const Parallelism& mesh : meshes) {
        SCOPED_TRACE(absl::StrCat(Describe(mesh), bf16 ? " in bf16" : ""));
        ExpectSameBits(TrainCompiled(experiment, mesh), alone);
      }
    }
  }
}

TEST(ReproducibleJob, HasTheSameBitsOnAnyNumberOfThreads) {
  const SequentialConfig convolutions = {
      {layer::Conv2d{32, {3, 3}, {1, 1}, {1, 1}}, layer::BatchNorm{}, layer::Silu{},
       layer::Conv2d{64, {3, 3}, {1, 1}, {1, 1}}, layer::BatchNorm{},
       layer::Conv2d{20, {3, 3}, {2, 2}}, layer::Flatten{}, layer::Linear{kClasses}}};
  for (const Experiment& large :
       {WithConfig(convolutions, {DType::kF32, {3, 24, 24}}, {}),
        WithConfig(Gpt2Config{kClasses, 96, 1, 2, 128, 0.1}, {DType::kI32, {96}}, {96})}) {
    const Experiment experiment = Reproducible(large, 5);
    const NamedValues alone = TrainCompiled(experiment);
    ExpectSameBits(TrainCompiled(experiment, {}, /*threads=*/3), alone);
    ExpectSameBits(TrainCompiled(experiment, {2, 1, 2, Shard::kAll}, /*threads=*/2), alone);
  }
}

TEST(ReproducibleJob, RandomGraphsOnRandomMeshesHaveTheBitsOfOneDevice) {
  for (int seed = 0; seed < 100 && !HasFailure(); ++seed) {
    Draws draws(seed);
    Experiment experiment = Reproducible(TangledExperiment(seed, draws), 1 + seed % 4);
    experiment.recipe.bf16 = seed % 5 == 0;
    const Parallelism mesh = DrawMesh(draws, experiment);
    SCOPED_TRACE(absl::StrCat("seed ", seed, ", ", Describe(mesh)));
    ExpectSameBits(TrainCompiled(experiment, mesh), TrainCompiled(experiment));
  }
}

}  // namespace
}  // namespace lockstep
