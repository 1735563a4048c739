#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/base/os/folder_lock.h"
#include "proto/job.pb.h"

namespace lockstep {

inline constexpr std::string_view kWaysOutOfRunDirectory =
    "Nothing was changed. Add output=FOLDER to train elsewhere, or --fresh to move it aside";

// A job of a scheduler that may start it more than once.
struct ScheduledJob {
  std::string id;
  std::optional<int> restarts;  // If the scheduler counts them. Otherwise it starts one at a time.
};

std::optional<ScheduledJob> ScheduledJobInEnvironment();

struct ClaimOptions {
  std::string job_file;
  int64_t steps = 0;
  bool fresh = false;
  bool allow_change = false;
  std::optional<ScheduledJob> scheduled;
};

struct RunDirectoryClaim {
  std::unique_ptr<FolderLock> lock;     // Null if this job has already finished there.
  std::optional<std::string> moved_to;  // Where `fresh` put the old run.
  bool resumes = false;                 // Whether it holds an earlier launch of this job.
};

// Locks the job's output folder, making it if need be. It overwrites and deletes nothing: it throws
// kBadInput if the folder is in use, or holds anything of a run's other than this job's. With
// `fresh` a run is first moved to OUTPUT.old-N, unless the job file or another input lies inside,
// or an earlier start of the same scheduled job made it.
RunDirectoryClaim ClaimRunDirectory(const proto::Job& job, const ClaimOptions& options);

// Puts job.yaml and logs/ in a folder that has been claimed.
void RecordJob(const proto::Job& job, const ClaimOptions& options);

// The job of the run in that folder, if there is one.
std::optional<proto::Job> SavedJob(const std::string& run);

}  // namespace lockstep
