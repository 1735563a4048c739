#include "scheduler/report/run_state.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/folder_lock.h"
#include "kernels/base/os/process.h"
#include "scheduler/report/run_json.h"

namespace lockstep {
namespace {

RunPaths RunningUnder(const std::string& boot) {
  WriteTestFile("run/status.json",
                StatusJson({.state = JobState::kRunning, .launch = {"node-a", 5, boot}}));
  return {TestPath("run")};
}

TEST(RunState, OnThisMachineTheLockTellsWhetherALaunchLives) {
  const RunPaths paths = RunningUnder(BootId());
  std::unique_ptr<FolderLock> lock = FolderLock::TryAcquire(paths.folder);
  EXPECT_TRUE(InspectRun(paths).live);
  lock.reset();
  EXPECT_FALSE(InspectRun(paths).live);
  EXPECT_EQ(InspectRun(paths).status.error,
            "its launch (node-a, pid 5) was killed, or its host was lost");
}

TEST(RunState, OnAnotherMachineTheAgeOfTheStatusDoes) {
  const RunPaths paths = RunningUnder("another");
  EXPECT_TRUE(InspectRun(paths).live);
  std::filesystem::last_write_time(
      paths.status(), std::filesystem::file_time_type::clock::now() - std::chrono::minutes(3));
  EXPECT_EQ(InspectRun(paths).status.state, JobState::kFailed);
}

}  // namespace
}  // namespace lockstep
