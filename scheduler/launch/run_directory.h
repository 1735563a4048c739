#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/base/os/folder_lock.h"
#include "proto/job.pb.h"

namespace lockstep {

struct RunDirectoryClaim {
  std::unique_ptr<FolderLock> lock;     // Null if this job has already finished there.
  std::optional<std::string> moved_to;  // Where `fresh` put the old run.
};

// Locks the job's output folder, making it if need be, and puts job.yaml and logs/ in it. It
// overwrites and deletes nothing: it throws kBadInput if the folder is in use, or holds anything of
// a run's other than this job finished. With `fresh` such a run is first moved to OUTPUT.old-N,
// unless `job_file` or another input lies inside.
RunDirectoryClaim ClaimRunDirectory(const proto::Job& job, const std::string& job_file, bool fresh);

}  // namespace lockstep
