// Saving, and launching again.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/str_cat.h"
#include "kernels/base/file/test_folder.h"
#include "tests/command_runner.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Checkpoints : public JobTest {
 protected:
  static std::set<std::string> Names(const std::string& folder = "run/checkpoints") {
    std::set<std::string> names;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(TestPath(folder), ignored))
      names.insert(entry.path().filename());
    return names;
  }

  static int64_t NewestStep() {
    int64_t newest = 0;
    for (const std::string& name : Names()) {
      if (name.starts_with("step-")) newest = std::max<int64_t>(newest, std::stoll(name.substr(5)));
    }
    return newest;
  }

  // Trains the job in `run` and, unbroken, elsewhere. Both must give the same bits.
  static CommandResult FinishLikeAnUnbrokenRun(std::vector<std::string> job) {
    CommandResult result = Train(job);
    job.insert(job.end(), {"output=unbroken", "checkpoint={}", "--fresh"});
    Train(job);
    for (const char* key : {"step", "loss", "lr"})
      EXPECT_EQ(Series("step", key), Series("step", key, "unbroken")) << key;
    EXPECT_TRUE(ReadText("run/model.safetensors") == ReadText("unbroken/model.safetensors"));
    return result;
  }

  // Leaves `run` as if it had been killed before it could write its weights.
  static void Unfinish() { fs::remove(TestPath("run/model.safetensors")); }
};

// An epoch has 11 steps.
TEST_F(Checkpoints, AResumeInTheThirdEpochTakesTheSamplesOfAnUnbrokenRun) {
  Train({"train.steps=25"});
  EXPECT_THAT(FinishLikeAnUnbrokenRun({"train.steps=40"}).out, HasSubstr("checkpoints/step-25"));
  EXPECT_THAT(Series("eval", "step"), ElementsAre(25, 40));
}

TEST_F(Checkpoints, WeightsAndOptimizerStateGoFromEachLayoutToTheNext) {
  const auto train = [](std::vector<std::string> extra) {
    // AdamW would turn the rounding of a gradient that should be zero into a whole step.
    extra.insert(extra.begin(), {"optimizer.eps=1e-3", "cluster.workers=auto"});
    Train(SmallGpt(extra));
  };
  int steps = 0;
  for (const char* layout :
       {kEveryStrategy, "parallel={data: 3, shard: optimizer}", "parallel.tensor=2",
        "parallel={data: 2, pipeline: 2, shard: none}", "parallel.data=1", kEveryStrategy}) {
    train({layout, absl::StrCat("train.steps=", steps += 2)});
  }
  train({"parallel.data=1", "train.steps=12", "output=one"});
  ExpectClose(Series("step", "loss"), Series("step", "loss", "one"));
  ExpectSameWeights("run", "one");
}

TEST_F(Checkpoints, RunningStatisticsAreSavedToo) {
  const std::string model =
      "model.layers=[{linear: {features: 4}}, batch_norm, {linear: {features: 3}}]";
  Train({model, "train.steps=4"});
  FinishLikeAnUnbrokenRun({model, "train.steps=8"});
}

TEST_F(Checkpoints, SigtermToOneWorkerSavesAStepThatAllAgreeOn) {
  RunningCommand job(LaunchWith({kEndless}));
  job.AwaitStepAfter(0);
  kill(WorkerPids().at(1), SIGTERM);
  const CommandResult result = job.Wait();
  EXPECT_EQ(result.code, 128 + SIGTERM);
  ExpectAnAgreedStop();
  EXPECT_THAT(result.err, HasSubstr(absl::StrCat("resumes after step ", NewestStep())));
  FinishLikeAnUnbrokenRun({absl::StrCat("train.steps=", NewestStep() + 5)});
}

TEST_F(Checkpoints, ASecondCtrlCDoesNotWait) {
  RunningCommand job(LaunchWith({kEndless, "cluster.failure_timeout=1h"}));
  job.AwaitStepAfter(0);
  kill(WorkerPids().at(1), SIGSTOP);
  ASSERT_TRUE(Eventually([&] {
    kill(job.pid(), SIGINT);
    return AllGone({job.pid()});
  }));
  EXPECT_EQ(job.Wait().code, 128 + SIGINT);
  EXPECT_TRUE(AllGone(WorkerPids()));
}

// It saves after every step, so a kill nearly always comes while it is saving.
TEST_F(Checkpoints, SigkillWhileSavingLeavesThePreviousOneWhole) {
  for (int round = 0; round < 4; ++round) {
    const int64_t before = NewestStep();
    RunningCommand job(LaunchWith({kEndless, "checkpoint={every: 1, keep: 1, keep_best: false}"}));
    ASSERT_TRUE(Eventually([&] { return NewestStep() > before + round; })) << job.err();
    const std::vector<int> workers = WorkerPids();
    if (round % 2 == 1) {
      kill(workers.at(1), SIGKILL);
      ASSERT_TRUE(Eventually([&] { return job.err().find("Going on") != std::string::npos; }));
    }
    kill(job.pid(), SIGKILL);
    EXPECT_THAT(job.Wait().err, testing::Not(HasSubstr("damaged")));
    ASSERT_TRUE(Eventually([] { return ProcessesLeft().empty(); }));
  }
  const int64_t last = NewestStep() + 3;
  EXPECT_EQ(FinishLikeAnUnbrokenRun({absl::StrCat("train.steps=", last), "checkpoint.keep=1"}).err,
            "");
  EXPECT_THAT(Names(), ElementsAre(absl::StrCat("step-", last)));
}

TEST_F(Checkpoints, ATimerSavesAStepThatAllAgreeOn) {
  RunningCommand job(LaunchWith(
      {kEndless, "checkpoint.every=20ms", "cluster.workers=4", "parallel={data: 2, pipeline: 2}"}));
  ASSERT_TRUE(Eventually([] { return NewestStep() > 0; })) << job.err();
  const int64_t first = NewestStep();
  EXPECT_TRUE(Eventually([&] { return NewestStep() > first; }));
}

TEST_F(Checkpoints, AWorkerWithNoRoomForACopyWritesFromItsLiveState) {
  const std::string wide = "{linear: {features: 3000}}, ";
  const std::vector<std::string> job = {"model.layers=[" + wide + wide + "{linear: {features: 3}}]",
                                        "optimizer={type: adamw}",
                                        "cluster={workers: 1, threads: 1, memory: 215MiB}",
                                        "train.steps=3", "checkpoint={every: 1, keep: 2}"};
  const auto expect_within_limit = [] {
#ifndef __SANITIZE_ADDRESS__  // It adds its own.
    EXPECT_LT(Status().at("workers").at(0).at("peak_bytes"), 215 << 20);
#endif
  };
  Train(job);
  expect_within_limit();
  Unfinish();
  fs::remove_all(TestPath("run/checkpoints/step-3"));
  FinishLikeAnUnbrokenRun(job);
  expect_within_limit();
}

TEST_F(Checkpoints, AFullDiskKeepsTheLastOneWarnsAndGoesOn) {
  Train({"train.steps=10"});
  const auto before = ReadFolder("run/checkpoints");
  const std::string script =
      "cp -r run/checkpoints before && mount -t tmpfs -o size=64k disk run/checkpoints && "
      "cp -r before/* run/checkpoints && { cat /dev/zero 2>/dev/null >run/checkpoints/full; "
      "\"$0\" \"$@\"; } && rm run/checkpoints/full && cp -r run/checkpoints after";
  if (RunTrainctl({"--help"}, {.launcher = {"unshare", "--map-root-user", "--mount"}}).code != 0)
    GTEST_SKIP() << "no mount namespace can be had";
  const CommandResult result =
      RunTrainctl(LaunchWith({"checkpoint={every: 5, keep: 1}"}),
                  {.launcher = {"unshare", "--map-root-user", "--mount", "sh", "-c", script}});
  EXPECT_EQ(result.code, 0);
  EXPECT_THAT(result.err, AllOf(HasSubstr("step 15 was not saved"), HasSubstr("No space left"),
                                HasSubstr("The last checkpoint is of step 10")));
  EXPECT_EQ(Status().at("step"), 20);
  EXPECT_EQ(ReadFolder("after"), before);
}

TEST_F(Checkpoints, OneOwnerKeepsWhatTheKeysAskFor) {
  Train({"checkpoint={every: 3, keep: 2, keep_every: 7}", "cluster.workers=3"});
  EXPECT_THAT(Names(), ElementsAre("step-14", "step-18", "step-20", "step-7"));
}

TEST_F(Checkpoints, TheBestEvaluationIsSavedAndOutlivesAResume) {
  const auto train = [](const char* steps) {
    Train({steps, "optimizer.lr=3", "train.eval_every=1", "checkpoint.keep=1"});
  };
  train("train.steps=15");
  train("train.steps=30");
  const std::vector<float> losses = Series("eval", "loss");
  const int64_t best = std::ranges::min_element(losses) - losses.begin() + 1;
  ASSERT_NE(best % 15, 0);
  EXPECT_EQ(Names(), (std::set<std::string>{"step-15", "step-30", absl::StrCat("step-", best)}));
}

TEST_F(Checkpoints, AFlippedBitIsFoundAndTheOneBeforeIsUsed) {
  Train({"checkpoint.every=5"});
  Unfinish();
  std::string shard = ReadText("run/checkpoints/step-20/shard-1.safetensors");
  shard.back() ^= 1;
  WriteTestFile("run/checkpoints/step-20/shard-1.safetensors", shard);
  const CommandResult result = FinishLikeAnUnbrokenRun({});
  EXPECT_THAT(result.err, HasSubstr("step-20/shard-1.safetensors does not match its checksum"));
  EXPECT_THAT(result.out, HasSubstr("checkpoints/step-15"));
  EXPECT_EQ(ReadText("run/checkpoints/step-20.damaged-1/shard-1.safetensors"), shard);
  EXPECT_THAT(Series("eval", "step"), ElementsAre(20));
}

TEST_F(Checkpoints, ARunThatLacksOnlyItsWeightsTrainsNoStepAgain) {
  Train();
  const std::string metrics = ReadText("run/metrics.jsonl");
  Unfinish();
  std::ofstream(TestPath("run/metrics.jsonl"), std::ios::app) << R"({"event":"st)";
  FinishLikeAnUnbrokenRun({});
  EXPECT_EQ(ReadText("run/metrics.jsonl"), metrics);
  EXPECT_EQ(Status().at("eval").at("step"), 20);
}

TEST_F(Checkpoints, TheDecayEndsWhereTheFirstLaunchDid) {
  for (const char* steps : {"train.steps=4", "train.steps=6"})
    Train({steps, "schedule={type: linear, final_lr: 0.02}"});
  ExpectClose(Series("step", "lr"), {0.08, 0.06, 0.04, 0.02, 0.02, 0.02});
}

TEST_F(Checkpoints, AllowChangeGoesOnWithTheNewRate) {
  Train({"train.steps=2"});
  Train({"train.steps=3", "optimizer.lr=0.5", "--allow-change"});
  ExpectClose(Series("step", "lr"), {0.1, 0.1, 0.5});
}

TEST_F(Checkpoints, AResumeThatCannotWorkChangesNothing) {
  Train();
  const auto expect_refusal = [](const std::vector<std::string>& job, const std::string& why) {
    const auto before = ReadFolder("run");
    const CommandResult result = RunTrainctl(LaunchWith(job));
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr(why));
    EXPECT_EQ(ReadFolder("run"), before);
  };
  expect_refusal({"train.steps=19"}, "is past this job's last step");
  expect_refusal({"train.steps=21", "optimizer.momentum=0", "--allow-change"},
                 "the job has no optimizer/");
  WriteTestFile("run/checkpoints/step-20/manifest.json", R"({"format": 99})");
  expect_refusal({"train.steps=21"}, "checkpoint format 99");
  fs::remove_all(TestPath("run/checkpoints"));
  expect_refusal({"train.steps=21"}, "no sound checkpoint");
}

// Step 10 of this job, under data 2 × tensor 2 × pipeline 2.
TEST_F(Checkpoints, EachFormatThatThereHasBeenStillResumes) {
  Train({"output=unbroken"});
  for (const char* format : {"format-1"}) {
    Train({"train.steps=10", "--fresh"});
    fs::remove_all(TestPath("run/checkpoints/step-10"));
    fs::copy(fs::path("tests/checkpoints") / format, TestPath("run/checkpoints/step-10"));
    const CommandResult result = Train();
    EXPECT_THAT(result.out, HasSubstr("checkpoints/step-10"));
    ExpectSameWeights("run", "unbroken");
  }
}

}  // namespace
}  // namespace lockstep
