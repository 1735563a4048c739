// Jobs whose workers share memory, on hosts that have little of it to give.
#include <gmock/gmock.h>

#include <csignal>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/command_runner.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

class SharedMemory : public JobTest {};

// Its gradients are 96 MB.
TEST_F(SharedMemory, AFullDevShmOf64MegabytesIsNoObstacle) {
  const std::string script =
      "mount -t tmpfs -o size=64m shm /dev/shm && fallocate -l 64m /dev/shm/full && "
      "exec \"$0\" \"$@\"";
  const CommandOptions in_container = {
      .launcher = {"unshare", "--map-root-user", "--mount", "sh", "-c", script}};
  if (const CommandResult trial = RunTrainctl({"--help"}, in_container); trial.code != 0)
    GTEST_SKIP() << "no mount namespace can be had: " << trial.err;
  const CommandResult result = RunTrainctl(
      LaunchWith({"train.steps=2", "parallel={data: 2, shard: none}",
                  "model.layers=[{linear: {features: 4900}}, {linear: {features: 4900}}, "
                  "{linear: {features: 3}}]"}),
      in_container);
  EXPECT_EQ(result.code, 0);
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(Status().at("backend"), "shm");
  EXPECT_GT(Status().at("workers").at(0).at("sent_bytes"), 2 * 96'000'000);
}

// A limit on the size of files also holds for shared memory.
TEST_F(SharedMemory, WithoutAnyTheJobFallsBackWithOneWarningAndTheSameBits) {
  const CommandResult result = RunTrainctl(
      LaunchWith({"cluster.workers=3", "parallel={data: 3, shard: none}", "output=limited"}),
      {.launcher = {"prlimit", "--fsize=400000"}});
  EXPECT_EQ(result.code, 0);
  EXPECT_THAT(result.err, testing::MatchesRegex("warning: gradients go over Gloo on [^\n]*: "
                                                "File too large\n"));
  Train({"cluster.workers=3", "parallel={data: 3, shard: none}"});
  EXPECT_TRUE(ReadText("limited/model.safetensors") == ReadText("run/model.safetensors"));
}

TEST_F(SharedMemory, NoneOfItHasANameThatSigkillCouldLeaveBehind) {
  RunningCommand job(LaunchWith({kEndless}));
  job.AwaitStepAfter(0);
  std::ifstream maps(absl::StrCat("/proc/", WorkerPids().at(0), "/maps"));
  std::vector<std::string> shared;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") != std::string::npos) shared.push_back(line);
  }
  EXPECT_THAT(shared, testing::Contains(testing::HasSubstr("memfd:lockstep")));
  EXPECT_THAT(shared, testing::Each(testing::EndsWith("(deleted)")));
  kill(-job.pid(), SIGKILL);
  EXPECT_TRUE(Eventually([] { return AllGone(WorkerPids()); }));
}

}  // namespace
}  // namespace lockstep
