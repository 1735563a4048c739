#include "scheduler/launch/run_directory.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "kernels/base/file/mapped_file.h"
#include "kernels/base/file/test_folder.h"
#include "scheduler/job/job_file.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class RunDirectory : public ::testing::Test {
 protected:
  RunDirectoryClaim Claim(std::vector<std::string> overrides = {}, bool fresh = false) {
    overrides.insert(overrides.begin(), "output=" + TestPath("run"));
    const proto::Job job = LoadJob(job_file_, overrides).job;
    const ClaimOptions options = {job_file_, job.train().steps(), fresh, allow_change_, scheduled_};
    RunDirectoryClaim claim = ClaimRunDirectory(job, options);
    if (claim.lock) RecordJob(job, options);
    return claim;
  }

  void LeaveRun(const std::string& state) {
    Claim();
    WriteTestFile("run/status.json", R"({"steps": 3, "state": ")" + state + R"("})");
    WriteTestFile("run/model.safetensors", state);
  }

  bool allow_change_ = false;
  std::optional<ScheduledJob> scheduled_;
  std::string job_file_ = WriteTestFile("job.yaml", R"(
model: {layers: [{linear: {features: 2}}]}
data: {format: npy, train: {inputs: x.npy, targets: y.npy}}
train: {batch: 4, steps: 3}
)");
};

TEST_F(RunDirectory, AFolderWithOtherFilesIsUsedAndLocked) {
  WriteTestFile("run/notes.txt", "mine");
  const RunDirectoryClaim claim = Claim();
  EXPECT_NE(claim.lock, nullptr);
  EXPECT_EQ(LoadJob(TestPath("run/job.yaml")).job.train().batch(), 4);
  EXPECT_EQ(MapFile(TestPath("run/notes.txt")).text(), "mine");
  EXPECT_THAT(ErrorOf([&] { Claim({}, /*fresh=*/true); }), HasSubstr("in use by another launch"));
}

TEST_F(RunDirectory, TheSameFinishedJobIsRecognisedOnOtherWorkersToo) {
  LeaveRun("done");
  EXPECT_EQ(Claim().lock, nullptr);
  EXPECT_EQ(Claim({"cluster.workers=3"}).lock, nullptr);
}

TEST_F(RunDirectory, ADifferentJobIsRefusedWithTheDifference) {
  LeaveRun("done");
  EXPECT_THAT(ErrorOf([&] { Claim({"optimizer.lr=0.5"}); }),
              AllOf(HasSubstr("optimizer.lr: 0.001 -> 0.5"), HasSubstr("output=")));
}

TEST_F(RunDirectory, AnUnfinishedRunIsResumed) {
  LeaveRun("stopped");
  EXPECT_TRUE(Claim().resumes);
}

TEST_F(RunDirectory, AResumeMayChangeTheWorkersTheCheckpointsTheEvaluationAndTheLength) {
  LeaveRun("done");
  EXPECT_TRUE(Claim({"train.steps=4", "parallel.data=2", "checkpoint.keep=9", "train.eval_every=2",
                     "train.eval_samples=5", "data.eval={inputs: a.npy, targets: b.npy}"})
                  .resumes);
  for (const char* change : {"seed=1", "train.batch=5", "data.shuffle=false", "train.clip_norm=1"})
    EXPECT_THAT(ErrorOf([&] { Claim({change}); }), Not(HasSubstr("--allow-change")));
}

TEST_F(RunDirectory, AllowChangeTakesNewValuesButNotANewKindOfOptimizer) {
  LeaveRun("stopped");
  const std::vector<std::string> changes = {"optimizer.lr=0.5", "optimizer.eps=1",
                                            "schedule.type=linear"};
  EXPECT_THAT(ErrorOf([&] { Claim(changes); }), HasSubstr("--allow-change"));
  allow_change_ = true;
  EXPECT_TRUE(Claim(changes).resumes);
  EXPECT_THAT(ErrorOf([&] { Claim({"optimizer.type=sgd"}); }), HasSubstr("a different job"));
}

TEST_F(RunDirectory, OnlyARestartOfTheJobThatMadeARunResumesItDespiteFresh) {
  scheduled_ = {"slurm-7", 0};
  LeaveRun("stopped");
  scheduled_ = {"slurm-7", 1};
  EXPECT_TRUE(Claim({}, /*fresh=*/true).resumes);
  // A second command of the same start, and another job that was requeued before it began.
  for (const ScheduledJob& other : {ScheduledJob{"slurm-7", 1}, ScheduledJob{"slurm-8", 2}}) {
    scheduled_ = other;
    EXPECT_TRUE(Claim({}, /*fresh=*/true).moved_to);
    WriteTestFile("run/status.json", R"({"state": "stopped"})");
  }
}

TEST_F(RunDirectory, AForeignFileOfARunsNameIsLeftAlone) {
  for (const std::string name :
       {"job.yaml", "metrics.jsonl", "status.json", "model.safetensors", "checkpoints", "logs"}) {
    const std::string path = WriteTestFile("run/" + name, "mine");
    EXPECT_THAT(ErrorOf([&] { Claim(); }), HasSubstr("already holds " + name));
    EXPECT_EQ(MapFile(path).text(), "mine");
    std::filesystem::remove(path);
    EXPECT_TRUE(std::filesystem::is_empty(TestPath("run")));
  }
}

TEST_F(RunDirectory, AFileInPlaceOfTheFolderIsRefused) {
  WriteTestFile("run", "mine");
  EXPECT_THAT(ErrorOf([&] { Claim(); }), HasSubstr("as the run directory"));
}

TEST_F(RunDirectory, FreshMovesEachOldRunToANewName) {
  WriteTestFile("run.old-1/kept", "");
  LeaveRun("failed");
  EXPECT_THAT(Claim({}, /*fresh=*/true).moved_to.value_or(""), HasSubstr("run.old-2"));
  EXPECT_EQ(MapFile(TestPath("run.old-2/model.safetensors")).text(), "failed");
  EXPECT_FALSE(std::filesystem::exists(TestPath("run/model.safetensors")));
}

TEST_F(RunDirectory, FreshIsRefusedIfAnInputLiesInside) {
  LeaveRun("done");
  std::filesystem::create_symlink(TestPath("run/model.safetensors"), TestPath("link-in"));
  std::filesystem::create_symlink(job_file_, TestPath("run/link-out"));
  for (const char* input : {"run/model.safetensors", "link-in", "run/link-out"}) {
    EXPECT_THAT(ErrorOf([&] { Claim({"model.weights=" + TestPath(input)}, /*fresh=*/true); }),
                HasSubstr("the job reads " + TestPath(input)));
  }
  EXPECT_FALSE(std::filesystem::exists(TestPath("run.old-1")));
}

}  // namespace
}  // namespace lockstep
