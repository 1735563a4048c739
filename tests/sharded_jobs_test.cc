// Whole jobs under each layout, beside the same job on one worker.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "kernels/base/file/test_folder.h"
#include "tests/command_runner.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using Overrides = std::vector<std::string>;

Overrides With(Overrides first, const Overrides& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Overrides Mlp() {
  return {
      "model.layers=[{linear: {features: 17}}, tanh, {linear: {features: 9}}, gelu, {linear: "
      "{features: 3}}]"};
}

Overrides Cnn() {
  std::mt19937 random(1);
  for (const auto& [name, count] : {std::pair{"train", 101}, {"eval", 10}}) {
    std::vector<float> pixels(count * size_t{36});
    for (float& pixel : pixels) pixel = std::normal_distribution<float>()(random);
    WriteFloats(absl::StrCat(name, "-x.npy"), {count, 1, 6, 6}, pixels);
  }
  return {
      "model.layers=[{conv2d: {channels: 5, kernel: 3}}, batch_norm, silu, {conv2d: {channels: 4, "
      "kernel: 3}},"
      " tanh, flatten, {linear: {features: 3}}]"};
}

// AdamW would turn the rounding of a gradient that should be zero into a whole step.
constexpr const char* kSmoothAdam = "optimizer={type: adamw, eps: 1e-3}";

Overrides Gpt2() {
  return SmallGpt({"data.eval=squares.txt", "train.eval_samples=13", kSmoothAdam});
}

Overrides Llama() {
  return With(
      Gpt2(),
      {"model={type: llama, vocab: 131, context: 16, layers: 2, heads: 4, kv_heads: 2, width: 32,"
       " hidden: 45, tie_embeddings: true}"});
}

struct NamedModel {
  const char* name;
  Overrides (*overrides)();
};

class Sharded : public JobTest, public testing::WithParamInterface<NamedModel> {};

TEST_P(Sharded, EachStrategyAloneAndAllTogetherGiveOneWorkersResult) {
  const Overrides job = With(GetParam().overrides(),
                             {"train.clip_norm=0.5", "train.steps=12", "cluster.workers=auto"});
  Train(With(job, {"parallel.data=1", "output=one"}));
  // Each starts from a file too, of which it reads its own shards.
  const Overrides resumed = With(job, {"model.weights=one/model.safetensors"});
  Train(With(resumed, {"parallel.data=1", "output=again"}));
  for (int number = 0;
       const char* layout :
       {"parallel={data: 3, shard: optimizer}", "parallel={data: 3, shard: all}",
        "parallel.tensor=2", "parallel.pipeline=3", "parallel={data: 1, recompute: true}",
        "parallel={data: 2, tensor: 2, pipeline: 2, shard: none}", kEveryStrategy}) {
    SCOPED_TRACE(layout);
    const std::string run = absl::StrCat("run-", number);
    const bool from_file = number++ % 2 == 0;
    Train(With(from_file ? resumed : job, {layout, "output=" + run}));
    const std::string expected = from_file ? "again" : "one";
    for (const char* key : {"loss", "grad_norm"})
      ExpectClose(Series("step", key, run), Series("step", key, expected));
    for (const char* key : {"loss", "accuracy"})
      ExpectClose(Series("eval", key, run), Series("eval", key, expected));
    ExpectSameWeights(run, expected);
  }
}

INSTANTIATE_TEST_SUITE_P(, Sharded,
                         testing::Values(NamedModel{"Mlp", Mlp}, NamedModel{"Cnn", Cnn},
                                         NamedModel{"Gpt2", Gpt2}, NamedModel{"Llama", Llama}),
                         [](const auto& row) { return row.param.name; });

class ShardedJob : public JobTest {};

TEST_F(ShardedJob, StopsAtOneStepOnEveryStage) {
  RunningCommand job(
      LaunchWith(SmallGpt({kEndless, "parallel.pipeline=2", "train.micro_batch=3"})));
  job.AwaitStepAfter(0);
  EXPECT_EQ(RunTrainctl({"stop", "run"}).code, 0);
  EXPECT_EQ(job.Wait().code, 0);
  ExpectAnAgreedStop();
}

TEST_F(ShardedJob, AKilledWorkerIsNamedAndTheLayoutComesBackWithItsReplacement) {
  RunningCommand job(LaunchWith(SmallGpt({kEndless, "cluster.workers=8", kEveryStrategy})));
  job.AwaitStepAfter(0);
  kill(WorkerPids()[5], SIGKILL);
  AwaitTraining(job, 8);
  RunTrainctl({"stop", "run"});
  EXPECT_THAT(job.Wait().err, testing::StartsWith("warning: worker 5 ("));
  EXPECT_THAT(ProcessesLeft(), testing::IsEmpty());
}

TEST_F(ShardedJob, Gpt2TrainsOnFourWorkersThatCouldNotEachHoldIt) {
  const Overrides job = SmallGpt(
      {"model={type: gpt2, vocab: 50257, context: 1024, layers: 12, heads: 12, width: 768}",
       "data.length=64", "train={batch: 4, steps: 2}", "cluster.memory=900MiB", "parallel=auto"});
  const CommandResult alone = RunTrainctl(LaunchWith(With(job, {"cluster.workers=1"})));
  EXPECT_EQ(alone.code, 2);
  EXPECT_THAT(alone.err,
              testing::ContainsRegex("least that would do is [0-9]+MiB.*would fit on 3 workers"));
  EXPECT_FALSE(Exists("run"));

  RunningCommand launch(LaunchWith(With(job, {"cluster.workers=4"})));
  ASSERT_EQ(launch.Wait(std::chrono::minutes(4)).code, 0) << launch.err();
  EXPECT_EQ(Events("step").size(), 2U);
  EXPECT_GT(std::filesystem::file_size(TestPath("run/model.safetensors")), 4 * 124'000'000);
#ifndef __SANITIZE_ADDRESS__  // It adds its own.
  constexpr int64_t kLimit = int64_t{900} << 20;
  rusage usage = {};
  getrusage(RUSAGE_CHILDREN,
            &usage);  // The largest of all that have ended, the coordinators among them.
  EXPECT_LE(usage.ru_maxrss * 1024, kLimit);
  for (const nlohmann::json& worker : Status().value("workers", nlohmann::json()))
    EXPECT_LE(worker.at("peak_bytes"), kLimit);
#endif
}

}  // namespace
}  // namespace lockstep
