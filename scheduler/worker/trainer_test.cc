#include "scheduler/worker/trainer.h"

#include <gmock/gmock.h>

#include <future>
#include <limits>

#include "comm/testing/ranks.h"
#include "engine/formats/test_files.h"
#include "kernels/base/file/test_folder.h"
#include "scheduler/planner/plan_job.h"
#include "scheduler/worker/parse.h"
#include "scheduler/worker/recording_channel.h"

namespace lockstep {
namespace {

void WriteValues(const std::vector<float>& values) {
  WriteTestFile("x.npy", NpyFile("<f4", {static_cast<int64_t>(values.size()), 1}, BytesOf(values)));
}

proto::Work WorkFor(int workers, int64_t steps) {
  const std::string job = WriteTestFile("job.yaml", R"(
model: {layers: [{linear: {features: 1}}]}
data: {format: npy, train: {inputs: x.npy, targets: x.npy}, shuffle: false}
train: {batch: 2, steps: 1, loss: mse}
)");
  const LoadedJob loaded = LoadJob(job, {absl::StrCat("train.steps=", steps)});
  return ParseFromCoordinator<proto::Work>(JobPlanner(loaded, "cpu").WorkFor({{workers}}).work);
}

// One rank, with no coordinator behind it.
struct TrainerRank {
  TrainerRank(const proto::Work& work, int rank, int workers, Store& store)
      : arrival(work, Place(rank, workers), 1, belongings, store, uplink),
        trainer(arrival, uplink) {}

  static proto::Command::Prepare Place(int rank, int workers) {
    proto::Command::Prepare place;
    place.set_rank(rank);
    place.set_workers(workers);
    place.set_threads(1);
    place.set_device("cpu");
    place.set_transport("shm");
    place.set_address("127.0.0.1");
    return place;
  }

  RecordingChannel channel;
  Uplink uplink{channel};
  Belongings belongings;
  Arrival arrival;
  Trainer trainer;
};

// For each of two ranks, the step that it diverged at (or 0) and its weight's bytes.
std::vector<std::pair<int64_t, std::string>> TrainTwoRanks(int64_t steps) {
  const proto::Work work = WorkFor(2, steps);
  MemoryStore store;
  const auto train = [&](int index) {
    TrainerRank rank(work, index, 2, store);
    const int64_t diverged = rank.trainer.Train({}).diverged.value_or(proto::StepMetrics()).step();
    proto::StateRange range;
    range.set_name("0.weight");
    range.set_size(sizeof(float));
    return std::pair(diverged, rank.trainer.ReadState(range));
  };
  auto second = std::async(std::launch::async, train, 1);
  return {train(0), second.get()};
}

TEST(Trainer, NanOnOneWorkerOnlyLeavesEveryWorkersWeightsUntouched) {
  WriteValues({1, 2, 3, 4, 5, std::numeric_limits<float>::quiet_NaN(), 7, 8});
  const std::string after_two_steps = TrainTwoRanks(2).front().second;
  EXPECT_NE(TrainTwoRanks(1).front().second, after_two_steps);
  EXPECT_THAT(TrainTwoRanks(4), ::testing::Each(::testing::Pair(3, after_two_steps)));
}

TEST(Trainer, AStopRequestEndsAWaitForAPeer) {
  WriteValues({1, 2});
  const proto::Work work = WorkFor(2, 5);
  MemoryStore store;
  auto idle_peer = std::async(std::launch::async,
                              [&] { return std::make_unique<TrainerRank>(work, 1, 2, store); });
  TrainerRank rank(work, 0, 2, store);
  const auto peer = idle_peer.get();
  std::stop_source stop;
  auto training = std::async(std::launch::async, [&] { rank.trainer.Train(stop.get_token()); });
  EXPECT_EQ(training.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  stop.request_stop();
  ErrorOf([&] { training.get(); }, ErrorKind::kAborted);
}

TEST(Trainer, OneRanksVoteStopsAllAfterTheSameStep) {
  WriteValues({1, 2, 3, 4});
  const proto::Work work = WorkFor(3, 1000);
  MemoryStore store;
  const auto train = [&](int index) {
    std::stop_source vote;
    if (index == 2) vote.request_stop();
    return TrainerRank(work, index, 3, store).trainer.Train({}, {vote.get_token()}).last_step;
  };
  auto second = std::async(std::launch::async, train, 1);
  auto third = std::async(std::launch::async, train, 2);
  EXPECT_THAT((std::vector{train(0), second.get(), third.get()}), ::testing::Each(1));
}

TEST(Trainer, DataThatChangedSinceTheCheckIsRefused) {
  WriteValues({1, 2, 3, 4});
  const proto::Work work = WorkFor(1, 2);
  WriteValues({1, 2, 3});
  MemoryStore store;
  EXPECT_THAT(ErrorOf([&] { const TrainerRank rank(work, 0, 1, store); }),
              ::testing::HasSubstr("x.npy has 140 bytes here, but had 144"));
}

}  // namespace
}  // namespace lockstep
