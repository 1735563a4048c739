#include <cmath>
#include <limits>

#include "comm/testing/ranks.h"
#include "engine/autograd/gradients.h"
#include "engine/graph/wire.h"
#include "engine/models/models.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/optim/optimizer.h"
#include "engine/testing/tensors.h"
#include "engine/training/objective.h"
#include "engine/training/replica.h"
#include "engine/training/traced_model.h"
#include "kernels/base/file/test_folder.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

using testing::HasSubstr;

constexpr double kRate = 0.05;
constexpr int kClasses = 5;

// A model, and a step for each batch size.
struct Experiment {
  std::function<std::unique_ptr<Module>()> model;
  TensorType input;
  Shape target;
  std::vector<int64_t> batches;
  Recipe recipe = {.seed = 3, .optimizer = SgdConfig{.momentum = 0.9, .weight_decay = 0.1}};
  int64_t poisoned_step = 0;  // Its last sample holds a NaN.

  SampleSpec Spec() const { return {{{"inputs", input}}, {{"targets", {DType::kI32, target}}}}; }

  // Inputs, then targets, some of which are ignored.
  Tensors Data(int64_t step) const {
    Draws draws(static_cast<int>(step));
    const auto batched = [&](Shape shape) {
      shape.insert(shape.begin(), batches[step - 1]);
      return shape;
    };
    Tensor inputs = draws.Values({input.dtype, batched(input.shape)}, 0, kClasses);
    if (step == poisoned_step) {
      std::vector<double> values = inputs.ToVector();
      values.back() = std::numeric_limits<double>::quiet_NaN();
      inputs = Tensor(inputs.type(), values);
    }
    const Tensor targets = draws.Values({DType::kI32, batched(target)}, 0, kClasses + 1);
    return {inputs, Where(Equal(targets, kClasses), kIgnoredTarget, targets)};
  }
};

Experiment WithConfig(const ModelConfig& config, const TensorType& input, const Shape& target) {
  return {[=] { return BuildModel(config, input); }, input, target, {7, 7, 2}};
}

Experiment ConvNet() {
  const SequentialConfig config = {{layer::Conv2d{.channels = 4, .kernel = {3, 3}, .bias = false},
                                    layer::BatchNorm{}, layer::Silu{},
                                    layer::AvgPool{{{2, 2}, {2, 2}}}, layer::Flatten{},
                                    layer::Dropout{0.3}, layer::Linear{kClasses}}};
  return WithConfig(config, {DType::kF32, {2, 6, 6}}, {});
}

Experiment Transformer() {
  Experiment experiment =
      WithConfig(Gpt2Config{kClasses, 8, 2, 2, 8, 0.2}, {DType::kI32, {6}}, {6});
  experiment.batches = {7, 7, 1};
  experiment.recipe.clip_norm = 0.5;
  return experiment;
}

// The oracle: an ordinary eager loop over the micro-batches, on one device.
NamedValues TrainEagerly(const Experiment& experiment) {
  const TestDevice device;
  const Recipe& recipe = experiment.recipe;
  const std::unique_ptr<Module> model = experiment.model();
  model->Initialize(recipe.seed);
  Tensors parameters;
  std::vector<Tensors> states;
  for (const auto& [name, variable] : model->Variables()) {
    if (!variable->trainable) continue;
    parameters.push_back(variable->value);
    Tensors& state = states.emplace_back(1, variable->value);
    while (state.size() <= OptimizerSlots(recipe.optimizer).size())
      state.push_back(Full(variable->type, 0));
  }

  NamedValues results;
  const TensorType scalar = {DType::kF32, {}};
  for (int64_t step = 1; step <= std::ssize(experiment.batches); ++step) {
    const Tensors data = experiment.Data(step);
    const int64_t batch = data[0].size(0);
    Tensor loss = Full(scalar, 0);
    Tensor targets = Full(scalar, 0);
    for (int64_t begin = 0, end = 0; begin < batch; begin = end) {
      end = std::min(batch, begin + recipe.micro_batch.value_or(batch));
      const RandomScope random(
          Tensor(RandomScope::KeyType(), {static_cast<double>(recipe.seed),
                                          static_cast<double>(step), static_cast<double>(begin)}));
      const Objective sums = ComputeObjective(recipe.loss, (*model)(Slice(data[0], 0, begin, end)),
                                              Slice(data[1], 0, begin, end));
      loss = loss + sums.loss;
      targets = targets + sums.targets;
    }
    loss = loss / targets;
    const Tensors gradients = Gradients(loss, parameters);
    double squares = 0;
    for (const Tensor& gradient : gradients)
      squares += gradient.defined() ? Sum(Square(gradient)).item() : 0;
    const double scale =
        recipe.clip_norm ? std::min(1.0, *recipe.clip_norm / (std::sqrt(squares) + 1e-6)) : 1;
    results["loss"].push_back(loss.item());
    results["norm"].push_back(std::sqrt(squares));

    const NoGrad no_grad;
    const OptimizerStep optimizer(recipe.optimizer, Full(scalar, static_cast<double>(step)),
                                  Full(scalar, kRate));
    for (size_t i = 0; i < states.size(); ++i) {
      if (!gradients[i].defined()) continue;
      const Tensors updated = optimizer.Update(states[i], gradients[i] * scale, Decay::kOn);
      for (size_t k = 0; k < updated.size(); ++k) states[i][k].Assign(updated[k]);
    }
  }
  for (const auto& [name, variable] : model->Variables())
    results[name] = variable->value.ToVector();
  return results;
}

Batch ShareOf(const Tensors& data, const SampleRange& range) {
  Batch batch = {data[0].size(0), range};
  for (const Tensor& field : data)
    batch.fields.push_back(BytesOfTensor(Slice(field, 0, range.begin, range.end)));
  return batch;
}

NamedValues TrainReplica(const Experiment& experiment, const proto::Plan& plan,
                         Communicator* group) {
  const TestDevice device("cpu");
  Replica replica(plan, *device, group);
  NamedValues results;
  for (int64_t step = 1; int64_t batch : experiment.batches) {
    const StepResult result = replica.Step(
        step, kRate, ShareOf(experiment.Data(step), replica.Share(Phase::kTrain, batch)));
    EXPECT_EQ(result.applied, step != experiment.poisoned_step);
    results["loss"].push_back(result.loss);
    results["norm"].push_back(result.grad_norm);
    ++step;
  }
  for (const proto::StateTensor& state : plan.state()) {
    const TensorType type = FromProto(state.type());
    std::vector<std::byte> bytes(type.bytes());
    replica.ReadState(state.name(), 0, bytes);
    results[state.name()] = ValuesOfBytes(type.dtype, bytes);
  }
  return results;
}

// Each replica's losses, norms and final state.
std::vector<NamedValues> TrainCompiled(const Experiment& experiment, int replicas) {
  const std::set<int64_t> sizes(experiment.batches.begin(), experiment.batches.end());
  const proto::Plan plan =
      TracedModel(experiment.model(), experiment.Spec(), experiment.recipe.loss)
          .Compile(experiment.recipe, {replicas, {sizes.begin(), sizes.end()}});
  if (replicas == 1) return {TrainReplica(experiment, plan, nullptr)};
  std::vector<NamedValues> results(replicas);
  RunOnRanks(replicas, [&](Communicator& group) {
    results[group.rank()] = TrainReplica(experiment, plan, &group);
  });
  return results;
}

class OnReplicas : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (GetParam() > 1 && !WhyNoTransport().empty()) GTEST_SKIP() << WhyNoTransport();
  }

  static void ExpectTheEagerResult(const Experiment& experiment) {
    const std::vector<NamedValues> replicas = TrainCompiled(experiment, GetParam());
    for (const auto& [name, values] : TrainEagerly(experiment)) {
      EXPECT_THAT(replicas[0].at(name), Near(values, 1e-5)) << name;
    }
    for (const NamedValues& replica : replicas)
      EXPECT_TRUE(replica == replicas[0]) << "replicas drifted";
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
  const NamedValues before = TrainCompiled(clean, GetParam())[0];
  for (NamedValues after : TrainCompiled(poisoned, GetParam())) {
    EXPECT_TRUE(std::isnan(after["loss"].back()));
    after["loss"].pop_back();
    after["norm"].pop_back();
    EXPECT_TRUE(after == before);
  }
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
  const NamedValues after = TrainCompiled(experiment, 1)[0];
  experiment.batches = {};
  const NamedValues before = TrainCompiled(experiment, 1)[0];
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
    const proto::Program program = model.Compile(recipe, {2, {8}}).train(0);
    const int last_call = program.schedules(0).calls().rbegin()->graph();
    std::vector<std::string> ops = OpNames(FromProto(program.graphs(last_call)));
    std::erase_if(ops, [](const std::string& op) { return op != "matmul" && op != "all_reduce"; });
    EXPECT_THAT(std::vector(ops.begin() + 3, ops.end()),
                testing::ElementsAre("matmul", "matmul", "all_reduce", "matmul", "matmul",
                                     "all_reduce", "matmul", "all_reduce"));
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
  EXPECT_LT(model.Compile({}, {64, {512}}).ByteSizeLong(), 4 << 20);
}

TEST(TracedModel, SaysWhyAModelDoesNotFitItsData) {
  const auto error_of = [](const SequentialConfig& config, const Shape& input,
                           const Shape& target) {
    return ErrorOf([&] {
      TracedModel(config, WithConfig(config, {DType::kF32, input}, target).Spec(),
                  Loss::kCrossEntropy)
          .Compile({}, {1, {4, 1}});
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
