// With ranks that are threads, so that ThreadSanitizer sees the servers and the hub.
#include "engine/async/async_stepper.h"

#include <gmock/gmock.h>

#include "engine/training/experiment.h"
#include "engine/training/plan_mesh.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

constexpr int kRanks = 3;
constexpr int64_t kShare = 2;
constexpr int64_t kLastStep = 30;

proto::Plan PlanFor(int ranks, const SyncConfig& sync) {
  const Experiment mlp =
      WithConfig(SequentialConfig{{layer::Linear{7}, layer::Tanh{}, layer::Linear{kClasses}}},
                 {DType::kF32, {4}}, {});
  return TracedModel(mlp.model(), mlp.Spec(), Loss::kCrossEntropy)
      .Compile({.optimizer = SgdConfig{.momentum = 0.5}, .sync = sync},
               {{ranks}, {ranks * kShare}});
}

// The samples of a share, which counts from 1.
std::vector<std::vector<std::byte>> FieldsOf(int64_t share) {
  Draws draws(static_cast<int>(share));
  return {BytesOfTensor(draws.Values({DType::kF32, {kShare, 4}})),
          BytesOfTensor(draws.Values({DType::kI32, {kShare}}, 0, kClasses))};
}

std::vector<double> FirstWeight(Replica& replica) {
  std::vector<std::byte> bytes(sizeof(float) * 7 * 4);
  replica.ReadState("0.weight", 0, bytes);
  return ValuesOfBytes(DType::kF32, bytes);
}

// Each rank's figures. A block ends at every seventh step.
std::vector<NamedValues> TrainAsynchronously(int64_t staleness) {
  const proto::Plan plan = PlanFor(kRanks, AsyncConfig{staleness});
  std::vector<NamedValues> ranks(kRanks);
  RunWithStore(kRanks, [&](int rank, Store& store) {
    const TestDevice device("cpu");
    const GroupOptions job = {.rank = rank, .size = kRanks, .deadline = std::chrono::minutes(1)};
    const auto connect = [&](const GroupOptions& group) { return Connect("shm", group, store); };
    Groups groups = JoinGroups(plan, job, connect);
    JoinServers(job, connect, groups);
    Replica replica(plan, *device, groups);
    Batch batch;
    const std::unique_ptr<Stepper> stepper = StepAsynchronously(
        plan.servers(), replica, groups, staleness, /*after_step=*/0,
        {.take = [&](int64_t step, int place) -> const Batch& {
           return batch = {kRanks * kShare, replica.ShareOf(place, kRanks * kShare),
                           FieldsOf((step - 1) * kRanks + place + 1)};
         },
         .learning_rate = [](int64_t) { return kTestRate; },
         .expect = [](int64_t, int) {},
         .needs_state = [](int64_t step) { return step % 7 == 0 || step == kLastStep; }});
    for (int64_t step = 1; step <= kLastStep; ++step) {
      stepper->Start(step, {});
      const FinishedStep finished = stepper->Finish();
      ranks[rank]["loss"].push_back(finished.loss);
      ranks[rank]["staleness"].push_back(static_cast<double>(finished.staleness.value()));
    }
    ranks[rank]["weight"] = FirstWeight(replica);
  });
  return ranks;
}

TEST(AsyncStepper, WithNoStalenessIsOneWorkerThatTakesTheSharesInTurn) {
  const TestDevice device("cpu");
  Replica alone(PlanFor(1, {}), *device);
  for (int64_t share = 1; share <= kLastStep * kRanks; ++share)
    alone.Step(share, kTestRate, {kShare, {0, kShare}, FieldsOf(share)});
  for (const NamedValues& rank : TrainAsynchronously(0))
    EXPECT_THAT(rank.at("weight"), Near(FirstWeight(alone), 1e-5));
}

TEST(AsyncStepper, RanksThatRaceAgreeOnEveryStepAndOnTheWeights) {
  const std::vector<NamedValues> ranks = TrainAsynchronously(4);
  EXPECT_THAT(ranks, testing::Each(ranks[0]));
  EXPECT_THAT(ranks[0].at("staleness"), testing::Each(testing::Le(4)));
  EXPECT_THAT(ranks[0].at("staleness"), testing::Contains(testing::Ge(2)));
}

}  // namespace
}  // namespace lockstep
