#include "scheduler/report/run_state.h"

#include <filesystem>
#include <fstream>

#include "kernels/base/os/folder_lock.h"
#include "kernels/base/os/process.h"
#include "scheduler/report/run_json.h"

namespace lockstep {
namespace {

// A launch rewrites its status twice a second. The rest allows for slow disks and clocks that
// differ.
constexpr std::chrono::minutes kLongestSilence(2);

constexpr uintmax_t kLargestStatusBytes = 16 << 20;

bool HasEnded(const JobStatus& status) { return status.state > JobState::kRunning; }

}  // namespace

// It is not mapped: on a network file system, a file that has been replaced can no longer be read.
std::optional<JobStatus> ReadStatus(const RunPaths& paths) {
  constexpr int kTries = 3;
  for (int tries = 0; tries < kTries; ++tries) {
    std::error_code error;
    if (std::filesystem::file_size(paths.status(), error) > kLargestStatusBytes || error)
      return std::nullopt;
    std::string text;
    std::ifstream file(paths.status());
    std::getline(file, text, '\0');
    if (std::optional<JobStatus> status = ParseStatus(text)) return status;
  }
  return std::nullopt;
}

bool IsLiveElsewhere(const RunPaths& paths, const JobStatus& status) {
  if (HasEnded(status) || status.launch.boot.empty() || status.launch.boot == BootId())
    return false;
  std::error_code error;
  const auto written = std::filesystem::last_write_time(paths.status(), error);
  return error || std::filesystem::file_time_type::clock::now() - written < kLongestSilence;
}

RunState InspectRun(const RunPaths& paths) {
  // In this order, since a launch writes its last status before it lets go.
  const bool locked = FolderLock::IsHeld(paths.folder);
  const std::optional<JobStatus> found = ReadStatus(paths);
  if (!found && !locked) {
    std::error_code ignored;
    throw BadInput(paths.folder,
                   std::filesystem::exists(paths.folder, ignored)
                       ? " is not a run directory: it has no status.json that can be read"
                       : " does not exist",
                   ". Name the job's output, which is runs/NAME by default");
  }
  RunState run = {found.value_or(JobStatus())};
  run.live = locked || IsLiveElsewhere(paths, run.status);
  if (!run.live && !HasEnded(run.status)) {
    run.status.state = JobState::kFailed;
    run.status.exit_code = ExitCodeOf(ErrorKind::kFailed);
    run.status.error = absl::StrCat("its launch (", run.status.launch.host, ", pid ",
                                    run.status.launch.pid, ") was killed, or its host was lost");
  }
  return run;
}

}  // namespace lockstep
