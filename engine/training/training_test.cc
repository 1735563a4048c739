#include <cmath>

#include "comm/testing/ranks.h"
#include "engine/graph/wire.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/training/experiment.h"
#include "kernels/base/file/test_folder.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

using testing::HasSubstr;

class OnReplicas : public testing::TestWithParam<int> {
 protected:
  static void ExpectTheEagerResult(const Experiment& experiment) {
    const NamedValues compiled = TrainCompiled(experiment, {GetParam()});
    for (const auto& [name, values] : TrainEagerly(experiment))
      EXPECT_THAT(compiled.at(name), Near(values, 1e-5)) << name;
  }
};

TEST_P(OnReplicas, BatchNormAndDropoutSeeTheGlobalBatch) { ExpectTheEagerResult(ConvNet()); }

TEST_P(OnReplicas, ATransformerWithTiedWeightsIsClippedByOneNorm) {
  ExpectTheEagerResult(Transformer());
}

TEST_P(OnReplicas, MicroBatchesGiveWhatRunningThemInOrderGives) {
  for (Experiment experiment : {ConvNet(), Transformer()}) {
    for (int64_t micro_batch : {1, 2, 3, 100}) {
      SCOPED_TRACE(micro_batch);
      experiment.recipe.micro_batch = micro_batch;
      ExpectTheEagerResult(experiment);
    }
  }
}

TEST_P(OnReplicas, AdamWUpdatesInPlace) {
  Experiment experiment = ConvNet();
  experiment.recipe.optimizer = AdamWConfig{.epsilon = 1e-3};
  ExpectTheEagerResult(experiment);
}

TEST_P(OnReplicas, NanOnOneReplicaLeavesAllStateUntouchedOnEvery) {
  Experiment clean = ConvNet();
  clean.batches = {7};
  Experiment poisoned = clean;
  poisoned.batches = {7, 7};
  poisoned.poisoned_step = 2;
  NamedValues after = TrainCompiled(poisoned, {GetParam()});
  EXPECT_TRUE(std::isnan(after["loss"].back()));
  after["loss"].pop_back();
  after["norm"].pop_back();
  EXPECT_TRUE(after == TrainCompiled(clean, {GetParam()}));
}

class WithSpareParameter : public Module {
 public:
  WithSpareParameter() : linear_(Add<nn::Linear>("linear", 3, kClasses)) {
    AddParameter("spare", {2}, nn::Constant(1));
  }

 private:
  Tensor Forward(const Tensor& x) const override { return linear_(x); }
  const Module& linear_;
};

TEST_P(OnReplicas, AParameterThatTheLossDoesNotUseIsReportedAndTheRestTrain) {
  const Experiment experiment = {
      std::make_unique<WithSpareParameter>, {DType::kF32, {3}}, {}, {7, 7}};
  const TracedModel model(experiment.model(), experiment.Spec(), Loss::kCrossEntropy);
  for (const ModelTensor& tensor : model.tensors()) EXPECT_EQ(tensor.used, tensor.name != "spare");
  ExpectTheEagerResult(experiment);
}

INSTANTIATE_TEST_SUITE_P(Training, OnReplicas, testing::Values(1, 2, 3));

TEST(Training, AFrozenParameterKeepsItsValueAndHasNoOptimizerState) {
  Experiment experiment = ConvNet();
  experiment.recipe.frozen = {"0.weight"};
  const NamedValues after = TrainCompiled(experiment);
  experiment.batches = {};
  const NamedValues before = TrainCompiled(experiment);
  EXPECT_EQ(after.at("0.weight"), before.at("0.weight"));
  EXPECT_NE(after.at("6.weight"), before.at("6.weight"));
  EXPECT_FALSE(after.contains("optimizer/momentum_buffer/0.weight"));
  EXPECT_TRUE(after.contains("optimizer/momentum_buffer/6.weight"));
}

TEST(Training, GradientsStartToTravelBeforeBackwardEnds) {
  const SequentialConfig config = {{layer::Linear{1024}, layer::Linear{1024}, layer::Linear{1024}}};
  const SampleSpec spec = WithConfig(config, {DType::kF32, {1024}}, {}).Spec();
  const TracedModel model(config, spec, Loss::kCrossEntropy);
  for (const Recipe& recipe : {Recipe{}, Recipe{.micro_batch = 2}}) {
    const proto::Plan plan = model.Compile(recipe, {{2}, {8}});
    const int last_call = plan.train(0).schedules(0).calls().rbegin()->graph();
    std::vector<std::string> ops = OpNames(FromProto(plan.graphs(last_call)));
    std::erase_if(ops, [](const std::string& op) { return op != "matmul" && op != "all_reduce"; });
    EXPECT_THAT(std::vector(ops.begin() + 3, ops.end()),
                testing::ElementsAre("matmul", "matmul", "all_reduce", "matmul", "matmul",
                                     "all_reduce", "matmul", "all_reduce", "all_reduce"));
  }
}

TEST(TracedModel, PlansAModelThatNoMachineCouldHold) {
  const Gpt2Config config = {50257, 1024, 24, 512, 65536};
  const TracedModel model(config, WithConfig(config, {DType::kI32, {1024}}, {1024}).Spec(),
                          Loss::kCrossEntropy);
  int64_t parameters = 0;
  for (const ModelTensor& tensor : model.tensors()) parameters += NumElements(tensor.type.shape);
  EXPECT_GT(parameters, 1'000'000'000'000);
  EXPECT_EQ(model.vocabulary(), 50257);
  EXPECT_EQ(model.classes(), 50257);
  EXPECT_LT(model.Compile({}, {{64}, {512}}).ByteSizeLong(), 4 << 20);
}

TEST(TracedModel, SaysWhyAModelDoesNotFitItsData) {
  const auto error_of = [](const SequentialConfig& config, const Shape& input,
                           const Shape& target) {
    return ErrorOf([&] {
      TracedModel(config, WithConfig(config, {DType::kF32, input}, target).Spec(),
                  Loss::kCrossEntropy)
          .Compile({}, {{1}, {4, 1}});
    });
  };
  EXPECT_THAT(error_of({{layer::Conv2d{4, {5, 5}}}, {"job.yaml:3:5"}}, {1, 4, 4}, {}),
              testing::AllOf(testing::StartsWith("job.yaml:3:5: layer 0"),
                             HasSubstr("5x5 window does not fit a 4x4")));
  EXPECT_THAT(error_of({{layer::Linear{3}}}, {1, 4, 4}, {}), HasSubstr("flatten layer missing"));
  EXPECT_THAT(error_of({{layer::Linear{3}}}, {4}, {3}), HasSubstr("not one-hot"));
  EXPECT_THAT(error_of({{layer::Linear{3}}}, {}, {}), HasSubstr("put flatten before it"));
  EXPECT_THAT(error_of({{layer::Relu{}}}, {4}, {}), HasSubstr("nothing to train"));
  EXPECT_THAT(error_of({{layer::BatchNorm{}}}, {4}, {}),
              HasSubstr("more than one value per channel"));
  EXPECT_THAT(error_of({{layer::Linear{1LL << 60}}}, {4}, {}), HasSubstr("2^48"));
}

}  // namespace
}  // namespace lockstep
