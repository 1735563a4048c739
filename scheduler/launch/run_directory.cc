#include "scheduler/launch/run_directory.h"

#include <google/protobuf/util/message_differencer.h>

#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"
#include "scheduler/job/job_file.h"
#include "scheduler/planner/inputs.h"
#include "scheduler/report/run_state.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWaysOut =
    "Nothing was changed. Add output=FOLDER to train elsewhere, or --fresh to move it aside";

// A broken link counts too.
bool IsTaken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

std::unique_ptr<FolderLock> MakeAndLock(const std::string& folder) {
  fs::create_directories(folder);
  std::unique_ptr<FolderLock> lock = FolderLock::TryAcquire(folder);
  const std::optional<JobStatus> status = ReadStatus({folder});
  if (!lock || (status && IsLiveElsewhere({folder}, *status))) {
    throw BadInput(folder, " is in use by another launch",
                   status ? " on " + status->launch.host : "",
                   ". Stop that one, or add output=FOLDER to train "
                   "elsewhere");
  }
  return lock;
}

std::vector<std::string> RunEntriesIn(const RunPaths& paths) {
  std::vector<std::string> names;
  for (const std::string& entry : paths.entries()) {
    if (IsTaken(entry)) names.push_back(fs::path(entry).filename());
  }
  return names;
}

std::optional<proto::Job> SavedJob(const RunPaths& paths) {
  if (!IsTaken(paths.status())) return std::nullopt;
  try {
    return LoadJob(paths.job()).job;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// One line for each difference that could change the result.
std::string Differences(const proto::Job& saved, const proto::Job& job) {
  std::string report;
  {
    google::protobuf::util::MessageDifferencer differencer;
    for (const char* name : {"output", "cluster", "parallel"}) {
      differencer.IgnoreField(proto::Job::descriptor()->FindFieldByName(name));
    }
    differencer.set_report_ignores(false);
    differencer.ReportDifferencesToString(&report);
    differencer.Compare(saved, job);
  }
  return std::string(absl::StripTrailingAsciiWhitespace(report));
}

void RequireThisJobFinished(const RunPaths& paths, const proto::Job& job) {
  const std::optional<proto::Job> saved = SavedJob(paths);
  if (!saved) {
    throw BadInput(paths.folder, " already holds ", absl::StrJoin(RunEntriesIn(paths), ", "), ". ",
                   kWaysOut);
  }
  if (const std::string differences = Differences(*saved, job); !differences.empty()) {
    throw BadInput(paths.folder, " holds a run of a different job:\n  ",
                   absl::StrReplaceAll(differences, {{"\n", "\n  "}}), "\n", kWaysOut);
  }
  if (ReadStatus(paths).value_or(JobStatus()).state != JobState::kDone ||
      !fs::exists(paths.model())) {
    throw BadInput(paths.folder, " holds an unfinished run of this job. ", kWaysOut);
  }
}

std::vector<std::string> InputsOf(const proto::Job& job, const std::string& job_file) {
  std::vector<std::string> inputs = InputFiles(job);
  inputs.insert(inputs.begin(), job_file);
  if (job.cluster().has_tls_dir()) inputs.push_back(job.cluster().tls_dir());
  return inputs;
}

// Whether the file lies in the folder, or its path leads through a link that does.
bool LeadsThrough(const std::string& file, const fs::path& folder) {
  fs::path walked;
  for (const fs::path& part : fs::absolute(file).lexically_normal()) {
    walked /= part;
    if (fs::weakly_canonical(walked).string().append("/").starts_with(folder.string() + "/")) {
      return true;
    }
  }
  return false;
}

std::string MoveAside(const fs::path& folder, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    if (LeadsThrough(input, folder)) {
      throw BadInput("--fresh would move ", folder.string(), ", but the job reads ", input,
                     " from it. Add output=FOLDER to train elsewhere");
    }
  }
  for (int number = 1;; ++number) {
    std::string aside = absl::StrCat(folder.string(), ".old-", number);
    if (IsTaken(aside)) continue;
    fs::rename(folder, aside);
    return aside;
  }
}

RunDirectoryClaim Claim(const proto::Job& job, const std::string& job_file, bool fresh) {
  const RunPaths paths = {job.output()};
  RunDirectoryClaim claim = {.lock = MakeAndLock(paths.folder)};
  if (!RunEntriesIn(paths).empty()) {
    if (!fresh) {
      RequireThisJobFinished(paths, job);
      return {};
    }
    // If the output is a link, the folder behind it moves, and the link stays good.
    const fs::path folder = fs::canonical(paths.folder);
    claim.moved_to = MoveAside(folder, InputsOf(job, job_file));
    claim.lock = MakeAndLock(folder);
  }
  fs::create_directory(paths.logs());
  fs::remove(paths.stop_request());
  ReplaceFile(paths.job(), JobToYaml(job));
  return claim;
}

}  // namespace

RunDirectoryClaim ClaimRunDirectory(const proto::Job& job, const std::string& job_file,
                                    bool fresh) {
  try {
    return Claim(job, job_file, fresh);
  } catch (const fs::filesystem_error& error) {
    throw BadInput("cannot use ", job.output(), " as the run directory: ", error.code().message(),
                   ". Add output=FOLDER to train elsewhere");
  }
}

}  // namespace lockstep
