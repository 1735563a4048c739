// Whole jobs under each sync method.
#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "kernels/base/file/test_folder.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using Overrides = std::vector<std::string>;

constexpr const char* kWideWithBatchNorm =
    "model.layers=[{linear: {features: 64}}, batch_norm, tanh, {linear: {features: 48}}, "
    "{dropout: {p: 0.1}}, tanh, {linear: {features: 3}}]";

// Makes a finished run of 20 steps look as if it had been killed after that step's checkpoint.
void GoBackTo(int saved) {
  for (int step = saved + 1; step <= 20; ++step)
    std::filesystem::remove_all(TestPath(absl::StrCat("run/checkpoints/step-", step)));
  std::filesystem::remove(TestPath("run/model.safetensors"));
  json status = Status();
  status.update({{"state", "stopped"}, {"step", saved}, {"eval", nullptr}});
  WriteTestFile("run/status.json", status.dump());
}

class EachMethod : public JobTest, public testing::WithParamInterface<const char*> {
 protected:
  // Its batches of 12 end each epoch with one of 5.
  static Overrides With(const Overrides& extra) {
    Overrides job = {GetParam(), kWideWithBatchNorm, "optimizer={lr: 0.003}", "train.batch=12",
                     "cluster.workers=3"};
    job.insert(job.end(), extra.begin(), extra.end());
    return job;
  }

  static void ExpectEachStepOnceAndALowerLoss() {
    const std::vector<float> steps = Series("step", "step");
    std::vector<float> expected(steps.size());
    std::iota(expected.begin(), expected.end(), 1);
    EXPECT_EQ(steps, expected);
    const std::vector<float> evaluated = Series("eval", "step");
    EXPECT_EQ(std::ranges::adjacent_find(evaluated, std::greater_equal()), evaluated.end());
    const std::vector<float> losses = Series("step", "loss");
    EXPECT_LT(std::accumulate(losses.end() - 18, losses.end(), 0.0) / 18, 0.8 * std::log(kClasses));
  }
};

TEST_P(EachMethod, AResumeFromAnyStepGivesTheBitsOfAnUnbrokenRun) {
  const Overrides often = {"checkpoint={every: 3, keep: 100}", "train.eval_every=5"};
  Train(With(often));
  std::filesystem::rename(TestPath("run"), TestPath("unbroken"));
  std::filesystem::copy(TestPath("unbroken"), TestPath("run"),
                        std::filesystem::copy_options::recursive);
  GoBackTo(6);  // It is within a block, and after the warm-up.
  EXPECT_THAT(Train(With(often)).out, HasSubstr("checkpoints/step-6"));
  ExpectSameBits("run", "unbroken");
  EXPECT_EQ(json::parse(RunTrainctl({"eval", "run", "--step=15", "--json"}).out).at("accuracy"),
            Events("eval").at(2).at("accuracy"));
}

TEST_P(EachMethod, AStopAndAResumeGiveTheBitsOfAnUnbrokenRun) {
  RunningCommand job(LaunchWith(With({kEndless})));
  job.AwaitStepAfter(10);
  ASSERT_EQ(RunTrainctl({"stop", "run"}).code, 0);
  ASSERT_EQ(job.Wait().code, 0);
  ExpectAnAgreedStop();
  const std::string length = absl::StrCat("train.steps=", LastStep() + 9);
  Train(With({length}));
  Train(With({length, "output=unbroken"}));
  if (std::string_view(GetParam()).find("async") == std::string_view::npos)
    return ExpectSameBits("run", "unbroken");
  // Its blocks now end at other steps, and with them its running statistics are averaged.
  EXPECT_EQ(Series("step", "loss"), Series("step", "loss", "unbroken"));
}

TEST_P(EachMethod, ResumesOnOtherNumbersOfWorkers) {
  for (int steps = 0; const int workers : {3, 1, 4, 2})
    Train(With(
        {absl::StrCat("cluster.workers=", workers), absl::StrCat("train.steps=", steps += 18)}));
  ExpectEachStepOnceAndALowerLoss();
}

TEST_P(EachMethod, OutlivesAWorkerFromMemoryWithAndWithoutAReplacement) {
  RunningCommand job(LaunchWith(With(
      {kEndless, "cluster.max_restarts=1", "train.eval_every=2", "checkpoint.keep_best=false"})));
  job.AwaitStepAfter(100);
  kill(AwaitTraining(job, 3).at(1), SIGKILL);
  AwaitChangeAfter(job, 0);
  kill(AwaitTraining(job, 3).at(0), SIGKILL);
  AwaitTraining(job, 2);
  RunTrainctl({"stop", "run"});
  EXPECT_EQ(job.Wait().code, 0);
  EXPECT_EQ(CountInLog("Resuming") + CountInLog("Starting again"), 0);
  ExpectEachStepOnceAndALowerLoss();
}

TEST_P(EachMethod, ANonFiniteSampleOnOneWorkerEndsTheJobAtItsStep) {
  Samples samples = Samples::Random(101, 1);
  samples.inputs[70 * kFeatures] = NAN;
  samples.Write("train");
  const CommandResult result = RunTrainctl(LaunchWith(With({"data.shuffle=false"})));
  EXPECT_EQ(result.code, 1);
  EXPECT_THAT(result.err, HasSubstr("not finite (NaN) at step 6"));
}

TEST_P(EachMethod, NeitherMicroBatchesNorAProfileNorBf16ChangeWhatItLearns) {
  Train(With({kWideLayers, "output=plain"}));
  Train(With({kWideLayers, "output=profiled", "--profile"}));
  ExpectSameBits("profiled", "plain");
  const std::vector<float> losses = Series("step", "loss", "plain");
  // Micro-batches of 2 leave each worker the samples that it had, and so the signs that it sends.
  for (const auto& [key, tolerance] :
       {std::pair{"train.micro_batch=2", 1e-3F}, {"train.precision=bf16", 2e-2F}}) {
    Train(With({kWideLayers, key, "--fresh"}));
    EXPECT_THAT(Series("step", "loss"), testing::Pointwise(testing::FloatNear(tolerance), losses))
        << key;
  }
}

TEST_P(EachMethod, SendsWhatThePlanSays) {
  Train(
      With({"model.layers=[{linear: {features: 512}}, {linear: {features: 512}}, {linear: "
            "{features: 3}}]",
            "cluster.workers=2", "train.steps=100", "data.eval=null"}));
  const json plan = json::parse(ReadText("run/plan.json"));
  const double whole = plan.at("sync_methods").at(0).at("sent_bytes");
  const int warmup = std::string_view(GetParam()).find("warmup") != std::string_view::npos ? 2 : 0;
  const double predicted = warmup * whole + (100 - warmup) * plan.at("sent_bytes").get<double>();
  EXPECT_NEAR(Status().at("workers").at(1).at("sent_bytes"), predicted, 0.05 * predicted);
}

INSTANTIATE_TEST_SUITE_P(Sync, EachMethod, testing::ValuesIn(kSyncMethods));

class Sync : public JobTest {};

TEST_F(Sync, CombinationsThatCannotWorkAreRefusedWithTheCause) {
  const std::vector<std::pair<Overrides, std::string>> cases = {
      {{"sync.type=async", "train.reproducible=true"}, "depends on which worker finishes first"},
      {{"sync.type=diloco", "train.reproducible=true"}, "depends on the number of workers"},
      {{"sync.precision=bf16", "train.reproducible=true"}, "cannot go with \"train.reproducible\""},
      {{"sync.type=one_bit", "parallel.shard=all"}, "cannot go with \"parallel.shard\" all"},
      {{"sync.type=block_momentum", "parallel.shard=optimizer"},
       "cannot go with \"parallel.shard\""},
      {{"sync.type=power_sgd", "parallel.tensor=2"}, "cannot go with \"parallel.tensor\""},
      {{"sync.type=async", "parallel.pipeline=2"}, "cannot go with \"parallel.pipeline\""},
      {{"sync.type=one_bit", "parallel={data: 2}", "cluster.workers=4"},
       "each worker is a replica"},
      {{"sync={type: one_bit, rank: 2}"}, "It is a key of type power_sgd"},
      {{"sync={type: diloco, every: 0}"}, "sync.every"},
      {{"sync.type=powersgd"}, "power_sgd"}};
  for (const auto& [overrides, cause] : cases) {
    const CommandResult result = RunTrainctl(LaunchWith(overrides));
    EXPECT_EQ(result.code, 2) << cause;
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
  EXPECT_FALSE(Exists("run"));
}

TEST_F(Sync, ThePlanSuggestsAMethodOnlyWhereTheLinkWouldDominate) {
  const auto plan = [](const std::string& bandwidth, const Overrides& extra) {
    WriteTestFile(
        "hosts.yaml",
        "{name: small, device: cpu, workers_per_host: 1, memory: 8GiB, elementwise: 1e10, "
        "bf16: {matmul: 1e11, convolution: 1e11, attention: 1e11}, "
        "f32: {matmul: 1e11, convolution: 1e11, attention: 1e11}, bandwidth: 10GB, launch: 1us, "
        "inside_host: {latency: 1us, bandwidth: 5GB}, between_hosts: {latency: 20us, bandwidth: " +
            bandwidth + "}}");
    Overrides words = SmallGpt(
        {"model.width=256", "train.batch=64", "cluster.workers=4", "--cluster=hosts.yaml"});
    words.insert(words.begin(), {"plan", "job.yaml"});
    words.insert(words.end(), extra.begin(), extra.end());
    const CommandResult result = RunTrainctl(words);
    EXPECT_EQ(result.code, 0) << result.err;
    return result.out;
  };
  EXPECT_THAT(plan("12MB", {}),
              AllOf(HasSubstr("allreduce in bf16"), HasSubstr("one_bit"), HasSubstr("async"),
                    HasSubstr("The link takes most of a step. With sync.type=")));
  EXPECT_THAT(plan("10GB", {}),
              AllOf(HasSubstr("diloco"), testing::Not(HasSubstr("The link takes"))));
  EXPECT_TRUE(json::parse(plan("12MB", {"train.reproducible=true", "--json"}))
                  .at("suggested_sync")
                  .is_null());
  // A method's row has its defaults.
  const json options = json::parse(plan("12MB", {"--json"})).at("sync_methods");
  for (size_t row = 2; row < options.size(); ++row) {
    const std::string type = options[row].at("type");
    const json own = json::parse(plan("12MB", {"sync.type=" + type, "parallel=auto", "--json"}));
    EXPECT_EQ(own.at("sent_bytes"), options[row].at("sent_bytes")) << type;
    EXPECT_EQ(own.at("parallel").at("data"), 4) << type;
  }
}

TEST_F(Sync, AResumeWithinABlockNeedsAStepAndDoesNotCountWorkersThatGetNoSamples) {
  Overrides job = {"sync={type: diloco, every: 4}", "train.batch=2",
                   "checkpoint={every: 3, keep: 100}"};
  Train(job);
  const Weights unbroken = ReadWeights("run");
  GoBackTo(6);
  job.insert(job.end(), {"cluster.workers=4", "train.steps=6"});
  const CommandResult refused = RunTrainctl(LaunchWith(job));
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("Make the run at least 7 steps long"));
  job.pop_back();
  Train(job);
  EXPECT_EQ(ReadWeights("run"), unbroken);
}

TEST_F(Sync, AJobThatWaitsForAGuestAfterGoingBackToABlocksEndEvaluatesEachStepOnce) {
  RunningCommand job(LaunchWith({kEndless, "sync={type: diloco, every: 100}", "train.eval_every=1",
                                 "checkpoint.keep_best=false",
                                 "cluster={workers: 2, min_workers: 2, max_restarts: 0}"}));
  job.AwaitStepAfter(100);
  kill(AwaitTraining(job, 2).at(1), SIGKILL);
  ASSERT_TRUE(Eventually([] { return Status().at("state") == "waiting"; }));
  const auto guest = JoinRun();
  AwaitTraining(job, 2);
  RunTrainctl({"stop", "run"});
  EXPECT_EQ(Series("eval", "step"), Series("step", "step"));
}

TEST_F(Sync, OnOneWorkerAMethodWithNothingToSendIsPlainTraining) {
  Train({kWideLayers, "cluster.workers=1", "output=plain"});
  for (const std::string type : {"one_bit", "power_sgd", "async"}) {
    Train({kWideLayers, "cluster.workers=1", "sync.type=" + type, "output=" + type});
    ExpectSameBits(type, "plain");
  }
}

// Its last batch has one sample, and so two shares with none.
TEST_F(Sync, AsyncTakesEachSampleOnceAndKeepsToItsBoundAroundAFrozenWorker) {
  RunningCommand job(LaunchWith({kEndless, "sync={type: async, staleness: 5, compensation: 0.04}",
                                 "cluster.workers=3", "cluster.backend=gloo"}));
  const int frozen = AwaitTraining(job, 3).at(2);
  kill(frozen, SIGSTOP);
  ASSERT_TRUE(Eventually([&] {
    return ReadText(absl::StrCat("/proc/", frozen, "/status")).find("(stopped)") !=
           std::string::npos;
  }));
  kill(frozen, SIGCONT);
  job.AwaitStepAfter(LastStep() + 150);
  RunTrainctl({"stop", "run"});
  ASSERT_EQ(job.Wait().code, 0);
  ExpectAnAgreedStop();
  const std::vector<float> samples = Series("step", "samples");
  const int64_t steps = std::ssize(samples);
  EXPECT_EQ(std::accumulate(samples.begin(), samples.end(), 0.0),
            steps / 11 * 101 + steps % 11 * 10);
  EXPECT_THAT(std::ranges::max(Series("step", "staleness")), AllOf(testing::Ge(2), testing::Le(5)));
}

}  // namespace
}  // namespace lockstep
