// Faults that users of other training engines have reported.
#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <limits>

#include "absl/strings/str_replace.h"
#include "engine/training/recipe.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/cpus.h"
#include "tests/command_runner.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr auto kFiveSeconds = std::chrono::seconds(5);

class FieldFault : public JobTest {
 protected:
  // Trains into `run`, and on one worker into `alone`.
  static void TrainBesideOneWorker(int workers, std::vector<std::string> overrides) {
    overrides.push_back(absl::StrCat("cluster.workers=", workers));
    Train(overrides);
    overrides.insert(overrides.end(), {"cluster.workers=1", "output=alone"});
    Train(overrides);
  }
};

TEST_F(FieldFault, ALastBatchOfOneSampleOnThreeWorkersMatchesOneWorker) {
  TrainBesideOneWorker(3, {"train={batch: 10, epochs: 2}"});
  EXPECT_EQ(Series("step", "samples").at(10), 1);
  ExpectClose(Series("step", "loss"), Series("step", "loss", "alone"));
  ExpectSameWeights("run", "alone");
}

TEST_F(FieldFault, EvaluatingTenSamplesOnThreeWorkersCountsEachOnce) {
  // With a rate of 0, the one step's loss over the same ten samples is the right answer.
  TrainBesideOneWorker(3, {"data.train={inputs: eval-x.npy, targets: eval-y.npy}", "optimizer.lr=0",
                           "train.steps=1"});
  EXPECT_THAT(Series("eval", "samples"), ElementsAre(10));
  ExpectClose(Series("eval", "loss"), Series("step", "loss", "alone"));
  EXPECT_EQ(Series("eval", "accuracy"), Series("eval", "accuracy", "alone"));
}

TEST_F(FieldFault, MicroBatchesWith11And101TargetsGiveTheLossAndGradientOfOneBatch) {
  Samples samples = Samples::Random(202, 3);
  std::fill_n(samples.labels.begin(), 90, kIgnoredTarget);
  samples.Write("train");
  TrainBesideOneWorker(2, {"train={batch: 202, micro_batch: 101, steps: 3}", "data.shuffle=false"});

  samples.labels.erase(samples.labels.begin(), samples.labels.begin() + 90);
  samples.inputs.erase(samples.inputs.begin(), samples.inputs.begin() + int64_t{90} * kFeatures);
  samples.Write("train");
  Train({"train={batch: 112, steps: 3}", "cluster.workers=1", "output=whole"});
  for (const char* run : {"run", "alone"}) {
    ExpectClose(Series("step", "loss", run), Series("step", "loss", "whole"));
    ExpectClose(Series("step", "grad_norm", run), Series("step", "grad_norm", "whole"));
    ExpectSameWeights(run, "whole");
  }
}

TEST_F(FieldFault, DropoutMasksAreTheSameOnOneAndTwoWorkersAndDifferBetweenSamples) {
  WriteFloats("ones.npy", {2, 64}, std::vector<float>(128, 1));
  WriteTestFile("job.yaml", R"(output: run
model: {layers: [{dropout: {p: 0.5}}, {linear: {features: 64}}]}
data: {format: npy, train: {inputs: ones.npy, targets: ones.npy}, shuffle: false}
train: {batch: 2, steps: 4, loss: mse}
optimizer: {type: sgd, lr: 0.1}
)");
  TrainBesideOneWorker(2, {});
  ExpectClose(Series("step", "loss"), Series("step", "loss", "alone"));
  ExpectSameWeights("run", "alone");
  // The two samples are equal, so under one mask they would have the loss of the first alone.
  Train({"train.batch=1", "cluster.workers=1", "output=first"});
  EXPECT_GT(std::abs(Series("step", "loss").at(0) - Series("step", "loss", "first").at(0)), 1e-3);
}

TEST_F(FieldFault, BatchNormWithOneSamplePerWorkerUsesTheGlobalBatch) {
  const Samples samples = Samples::Random(3, 4);
  samples.Write("train");
  TrainBesideOneWorker(
      3, {"model.layers=[batch_norm, {linear: {features: 3}}]", "train={batch: 3, steps: 1}"});
  ExpectClose(Series("step", "loss"), Series("step", "loss", "alone"));
  ExpectSameWeights("run", "alone");

  std::vector<float> running_mean(kFeatures);  // A tenth of the way from 0 to the batch's mean.
  for (size_t i = 0; i < samples.inputs.size(); ++i) {
    running_mean[i % kFeatures] += 0.1F * samples.inputs[i] / 3;
  }
  ExpectClose(ReadWeights("run").at("0.running_mean"), running_mean);
}

// That the weights are untouched is checked from inside the workers, in trainer_test.cc.
TEST_F(FieldFault, NanOnOneWorkerOnlyStopsAllAtThatStep) {
  Samples samples = Samples::Random(101, 1);
  samples.inputs[size_t{39} * kFeatures] = std::numeric_limits<float>::quiet_NaN();
  samples.Write("train");
  const CommandResult result = RunTrainctl(LaunchWith({"data.shuffle=false", "cluster.workers=3"}));
  EXPECT_EQ(result.code, 1);
  EXPECT_THAT(result.err, HasSubstr("the loss is not finite (NaN) at step 4"));
  EXPECT_THAT(Series("step", "step"), ElementsAre(1, 2, 3));
  EXPECT_EQ(Status().at("state"), "failed");
  EXPECT_EQ(Status().at("step"), 3);
  EXPECT_FALSE(Exists("run/model.safetensors"));
  EXPECT_TRUE(AllGone(WorkerPids()));
}

TEST_F(FieldFault, ExponentsQuotesUnderscoresCrlfABomAnchorsAndMergeKeysReadAsMeant) {
  const std::string job = R"(output: run
model:
  layers: [{linear: &hidden {features: 1_000, bias: false}}, {linear: {<<: *hidden, features: 3}}]
data:
  format: npy
  train: &files {inputs: train-x.npy, targets: train-y.npy}
  eval: *files
train: {batch: 10, steps: 2}
optimizer: {lr: 2e-5}
schedule: {type: linear, final_lr: "2e-5"}
)";
  WriteTestFile("job.yaml", "\xEF\xBB\xBF" + absl::StrReplaceAll(job, {{"\n", "\r\n"}}));
  Train();
  EXPECT_THAT(Series("step", "lr"), ElementsAre(2e-5F, 2e-5F));
  EXPECT_THAT(Series("eval", "samples"), ElementsAre(101));
  const Weights weights = ReadWeights("run");
  EXPECT_EQ(weights.size(), 2U);
  EXPECT_EQ(weights.at("1.weight").size(), 3000U);
}

TEST_F(FieldFault, CtrlCLeavesNoWorkerAndKeepsEveryStepsMetrics) {
  RunningCommand job(LaunchWith({kEndless}));
  job.AwaitStepAfter(1);
  kill(-job.pid(), SIGINT);
  EXPECT_TRUE(Eventually([] { return AllGone(WorkerPids()); }, kFiveSeconds));
  EXPECT_EQ(job.Wait().code, 130);
  // Another rank may have finished one step more than rank 0 had when it left.
  EXPECT_NEAR(static_cast<double>(Events("step").size()), Status().at("step").get<double>(), 1);
}

TEST_F(FieldFault, SigkillToTrainctlLeavesNoWorkerAndNoLock) {
  RunningCommand job(LaunchWith({kEndless}));
  job.AwaitStepAfter(0);
  kill(WorkerPids().at(0), SIGSTOP);  // Even one that cannot notice.
  kill(job.pid(), SIGKILL);
  EXPECT_TRUE(Eventually([] { return AllGone(WorkerPids()); }, kFiveSeconds));
  job.Wait();
  Train();
  EXPECT_EQ(Events("step").size(), 20U);
}

TEST_F(FieldFault, ASecondLaunchOnOneRunDirectoryIsRefused) {
  RunningCommand first(LaunchWith({kEndless}));
  first.AwaitStepAfter(0);
  const std::vector<int> workers = WorkerPids();
  for (const char* flag : {"--fresh=false", "--fresh"}) {
    const CommandResult second = RunTrainctl(LaunchWith({kEndless, flag}));
    EXPECT_EQ(second.code, 2);
    EXPECT_THAT(second.err, HasSubstr("in use by another launch"));
  }
  first.AwaitStepAfter(Status().at("step"));
  EXPECT_EQ(WorkerPids(), workers);
}

// A quota needs root to set, so cpus_test.cc supplies its files instead.
TEST_F(FieldFault, ThreadCountsFollowACpusetSmallerThanTheHost) {
  if (UsableCpus() < 2) GTEST_SKIP() << "there is no smaller set than one CPU";
  const CommandResult result =
      RunTrainctl(LaunchWith({"cluster.workers=1"}), {.cpus = {AllowedCpus().back()}});
  EXPECT_THAT(result.out, HasSubstr("1 worker with 1 thread, on 1 usable CPU"));
  EXPECT_EQ(Status().at("workers").at(0).at("threads"), 1);
  Train({"cluster.workers=1", "output=whole"});
  EXPECT_EQ(Status("whole").at("workers").at(0).at("threads"), UsableCpus());
}

}  // namespace
}  // namespace lockstep
