#include "engine/training/experiment.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <set>

#include "engine/autograd/gradients.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/optim/optimizer.h"
#include "engine/sharding/blocks.h"
#include "engine/training/objective.h"
#include "engine/training/plan_mesh.h"
#include "engine/training/replica.h"
#include "kernels/devices.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

Batch ShareOf(const Tensors& data, const SampleRange& range) {
  Batch batch = {data[0].size(0), range};
  for (const Tensor& field : data) {
    std::vector<std::byte>& bytes = batch.fields.emplace_back();
    for (int64_t i = 0; i < range.size(); ++i) {
      const std::vector<std::byte> sample = BytesOfTensor(Slice(field, 0, range[i], range[i] + 1));
      bytes.insert(bytes.end(), sample.begin(), sample.end());
    }
  }
  return batch;
}

// The sizes of the batches that the first step's samples are evaluated in.
std::vector<int64_t> EvalBatches(const Experiment& experiment, int replicas) {
  if (experiment.batches.empty()) return {};
  const Recipe& recipe = experiment.recipe;
  const int64_t all = experiment.batches[0];
  const int64_t most = recipe.reproducible ? recipe.micro_batch.value_or(0) * replicas : all;
  std::vector<int64_t> sizes;
  for (int64_t begin = 0; begin < all; begin += most) sizes.push_back(std::min(most, all - begin));
  return sizes;
}

struct RankResults {
  NamedValues figures;
  std::map<std::string, std::vector<std::byte>> shards;
};

RankResults TrainRank(const Experiment& experiment, const proto::Plan& plan, int rank,
                      Device& device, Store& store) {
  const TestDevice for_the_data("cpu");
  const Parallelism mesh = MeshOf(plan);
  Replica replica(
      plan, device,
      JoinGroups(plan, {.rank = rank, .size = mesh.ranks(), .deadline = std::chrono::minutes(1)},
                 [&](const GroupOptions& group) { return Connect("shm", group, store, &device); }));
  RankResults results;
  const int64_t steps = std::ssize(experiment.batches);
  const Cadence cadence(experiment.recipe.sync, mesh.data, steps, steps);
  for (int64_t step = 1; int64_t batch : experiment.batches) {
    const StepResult result = replica.Step(
        step, kTestRate, ShareOf(experiment.Data(step), replica.Share(Phase::kTrain, batch)),
        cadence.KindOf(step));
    EXPECT_EQ(result.applied, step != experiment.poisoned_step);
    ++step;
    if (TakesLocalSteps(experiment.recipe.sync)) continue;  // Then each replica has its own.
    results.figures["loss"].push_back(result.loss);
    results.figures["norm"].push_back(result.grad_norm);
  }
  EvalSums sums;
  for (int64_t begin = 0; int64_t batch : EvalBatches(experiment, mesh.data)) {
    Tensors data = experiment.Data(1);
    for (Tensor& field : data) field = Slice(field, 0, begin, begin + batch);
    begin += batch;
    replica.Evaluate(ShareOf(data, replica.Share(Phase::kEvaluate, batch)), sums);
    results.figures["evaluation"] = {sums.loss, sums.correct, sums.targets};
  }
  for (const proto::StateTensor& state : plan.state()) {
    std::vector<std::byte>& shard = results.shards[state.name()];
    shard.resize(ShardsOf(state, mesh).BytesOn(mesh, rank));
    if (!shard.empty()) replica.ReadState(state.name(), 0, shard);
  }
  return results;
}

std::vector<double> Assemble(const proto::StateTensor& state, const Parallelism& mesh,
                             const std::vector<RankResults>& ranks) {
  const StateShards shards = ShardsOf(state, mesh);
  std::vector<std::byte> whole(shards.type.bytes());
  for (int rank : shards.Sources(mesh)) {
    for (const ShardRun& run : shards.RunsOn(mesh, rank, 0, std::ssize(whole)))
      std::memcpy(&whole[run.global], &ranks[rank].shards.at(state.name())[run.local], run.bytes);
  }
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    for (const ShardRun& run : shards.RunsOn(mesh, rank, 0, std::ssize(whole))) {
      EXPECT_EQ(std::memcmp(&whole[run.global], &ranks[rank].shards.at(state.name())[run.local],
                            run.bytes),
                0)
          << state.name() << " drifted on rank " << rank;
    }
  }
  return ValuesOfBytes(shards.type.dtype, whole);
}

}  // namespace

Tensors Experiment::Data(int64_t step) const {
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

Experiment Clipped(Experiment experiment) {
  experiment.recipe.clip_norm = 0.1;
  return experiment;
}

Experiment DeepConvNet() {
  return WithConfig(
      SequentialConfig{{layer::Conv2d{5, {3, 3}, {1, 1}, {1, 1}}, layer::BatchNorm{}, layer::Silu{},
                        layer::Conv2d{4, {3, 3}}, layer::Tanh{}, layer::MaxPool{{{2, 2}, {2, 2}}},
                        layer::Flatten{}, layer::Dropout{0.3}, layer::Linear{7}, layer::Tanh{},
                        layer::Linear{kClasses}}},
      {DType::kF32, {2, 6, 6}}, {});
}

Experiment SmallLlama(bool tied) {
  return WithConfig(LlamaConfig{kClasses, 8, 2, 6, 24, 3, 10, 100, tied}, {DType::kI32, {6}}, {6});
}

Experiment Reproducible(Experiment experiment, int64_t micro_batch) {
  experiment.recipe.reproducible = true;
  experiment.recipe.micro_batch = micro_batch;
  return Clipped(std::move(experiment));
}

void ExpectSameBits(const NamedValues& actual, const NamedValues& expected) {
  for (const auto& [name, values] : expected) {
    ASSERT_TRUE(std::ranges::equal(std::as_bytes(std::span(actual.at(name))),
                                   std::as_bytes(std::span(values))))
        << name;
  }
}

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
                                  Full(scalar, kTestRate));
    for (size_t i = 0; i < states.size(); ++i) {
      if (!gradients[i].defined()) continue;
      const Tensors updated = optimizer.Update(states[i], gradients[i] * scale, Decay::kOn);
      for (size_t k = 0; k < updated.size(); ++k) states[i][k].Assign(updated[k]);
    }
  }
  for (const auto& [name, variable] : model->Variables())
    results[name] = variable->value.ToVector();
  if (experiment.batches.empty()) return results;
  model->SetTraining(false);
  const Tensors data = experiment.Data(1);
  const Objective sums = ComputeObjective(recipe.loss, (*model)(data[0]), data[1]);
  results["evaluation"] = {sums.loss.item(), sums.correct.item(), sums.targets.item()};
  return results;
}

NamedValues TrainCompiled(const Experiment& experiment, Parallelism mesh, int threads) {
  return TrainCompiled(experiment, std::move(mesh),
                       [&](int /*rank*/) { return OpenDevice("cpu", {.threads = threads}); });
}

NamedValues TrainCompiled(const Experiment& experiment, Parallelism mesh,
                          const DeviceOpener& open) {
  const TracedModel model(experiment.model(), experiment.Spec(), experiment.recipe.loss);
  if (mesh.stage_of_block.empty())
    mesh.stage_of_block =
        BalanceStages(std::vector<double>(model.blocks().size(), 1), mesh.pipeline);
  const std::set<int64_t> sizes(experiment.batches.begin(), experiment.batches.end());
  const Workload workload = {
      mesh, {sizes.begin(), sizes.end()}, EvalBatches(experiment, mesh.data)};
  const proto::Plan plan = model.Compile(experiment.recipe, workload);

  std::vector<RankResults> ranks(mesh.ranks());
  RunWithStore(mesh.ranks(), [&](int rank, Store& store) {
    ranks[rank] = TrainRank(experiment, plan, rank, *open(rank), store);
  });
  NamedValues results = ranks[0].figures;
  for (const RankResults& rank : ranks)
    EXPECT_EQ(testing::PrintToString(rank.figures), testing::PrintToString(results));
  for (const proto::StateTensor& state : plan.state())
    results[state.name()] = Assemble(state, mesh, ranks);
  return results;
}

}  // namespace lockstep
