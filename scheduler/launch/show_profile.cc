#include "scheduler/launch/show_profile.h"

#include <vector>

#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"
#include "scheduler/profile/summary.h"
#include "scheduler/profile/trace.h"

namespace lockstep {

void ShowProfile(const std::map<int, std::string>& by_rank, const JobStatus& status,
                 const RunPaths& paths, Reporter& reporter) try {
  if (by_rank.size() != status.workers.size()) return;
  std::vector<proto::Profile> profiles;
  std::vector<std::string> names;
  for (const auto& [rank, bytes] : by_rank) {
    if (!profiles.emplace_back().ParseFromString(bytes))
      throw Failure("cannot read the profile of worker ", rank);
    const WorkerStatus& worker = status.workers[rank];
    names.push_back(absl::StrCat("worker ", rank, " (", worker.host, ", ", worker.device, ")"));
  }
  const ProfileSummary summary = Summarize(profiles);
  reporter.Say(ProfileText(summary));
  ReplaceFile(paths.profile(), ProfileJson(summary));
  ReplaceFile(paths.trace(), TraceJson(profiles, names));
  reporter.Say(absl::StrCat("The whole profile is in ", paths.profile(), ". Perfetto opens ",
                            paths.trace()));
} catch (const Error& error) {
  reporter.Warn(error.what());
}

}  // namespace lockstep
