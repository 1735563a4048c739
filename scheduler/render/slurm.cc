#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "scheduler/job/yaml_tree.h"
#include "scheduler/render/allocation.h"

namespace lockstep {
namespace {

// A GPU's worker needs them for its steps, its data and NCCL. Slurm would give it one.
constexpr int kCpusPerGpu = 4;

bool IsPlainWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./=:,@%+", c);
  });
}

// sbatch refuses a script with a carriage return in it, so control characters are spelled out.
std::string ShellWord(std::string_view text) {
  if (IsPlainWord(text)) return std::string(text);
  if (std::ranges::none_of(text, absl::ascii_iscntrl))
    return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
  std::string word = "$'";
  for (const char c : text) {
    if (absl::ascii_iscntrl(c) || c == '\'' || c == '\\') {
      absl::StrAppend(&word, "\\x", absl::Hex(c, absl::kZeroPad2));
    } else {
      word += c;
    }
  }
  return word + "'";
}

// From "--time=1:00", "time=1:00", "--time 1:00", "-t 1:00" or "--exclusive".
std::string Directive(const std::string& option) {
  const size_t end = option.find_first_of("= ");
  std::string name = option.substr(0, end);
  if (!IsPlainWord(name) || name.find_first_not_of('-') == std::string::npos ||
      std::ranges::any_of(option, absl::ascii_iscntrl)) {
    throw BadInput(
        "--sbatch takes one of sbatch's options, on one line, such as --time=4:00:00, not ",
        Quoted(option));
  }
  if (!name.starts_with('-')) name.insert(0, name.size() == 1 ? "-" : "--");
  if (end == std::string::npos) return name;
  std::string value = option.substr(end + 1);
  if (!IsPlainWord(value))
    value = absl::StrCat("\"", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
  return absl::StrCat(name, name.starts_with("--") ? "=" : " ", value);
}

std::vector<std::string> Directives(const NodeRequest& asked, const proto::Cluster& cluster) {
  std::vector<std::string> directives = {
      "--job-name=" + asked.name,
      absl::StrCat("--nodes=", asked.nodes),
      absl::StrCat("--ntasks-per-node=", asked.workers_per_node()),
      absl::StrCat("--signal=USR1@", asked.grace_seconds),
      "--requeue",
      "--open-mode=append"};
  if (asked.gpus_per_node > 0)
    directives.push_back(absl::StrCat("--gpus-per-node=", asked.gpus_per_node));
  if (cluster.has_threads() || asked.gpus_per_node > 0) {
    directives.push_back(
        absl::StrCat("--cpus-per-task=", cluster.has_threads() ? cluster.threads() : kCpusPerGpu));
  } else {
    directives.emplace_back("--exclusive");
  }
  return directives;
}

}  // namespace

Rendering RenderForSlurm(const RenderRequest& request) {
  const LoadedJob loaded = LoadJob(request.job_file, request.overrides);
  if (std::error_code ignored; !std::filesystem::is_regular_file(request.job_file, ignored) ||
                               request.job_file.starts_with("/dev/"))
    throw BadInput("the script names the job file, so ", request.job_file,
                   " must be one that stays");
  const NodeRequest asked = RequestNodes(request, loaded);
  std::vector<std::string> directives = Directives(asked, loaded.job.cluster());
  const bool gives_cpus = std::ranges::any_of(request.sbatch, [](const std::string& option) {
    const std::string directive = Directive(option);
    return directive.starts_with("--cpus-per-task") || directive.starts_with("-c");
  });
  if (gives_cpus) directives.pop_back();
  for (const std::string& option : request.sbatch) directives.push_back(Directive(option));

  std::string script = "#!/bin/bash\n";
  for (const std::string& directive : directives)
    absl::StrAppend(&script, "#SBATCH ", directive, "\n");
  absl::StrAppend(&script, "\ncd ", ShellWord(std::filesystem::current_path().string()),
                  R"( || exit 2
# Some versions of srun do not take --cpus-per-task from the job.
exec srun --kill-on-bad-exit=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  )",
                  ShellWord(request.trainctl), " launch");
  if (asked.metrics_port) absl::StrAppend(&script, " --metrics=:", *asked.metrics_port);
  absl::StrAppend(&script, " -- ", ShellWord(request.job_file));
  for (const std::string& assignment : request.overrides)
    absl::StrAppend(&script, " ", ShellWord(assignment));
  return {script + "\n"};
}

}  // namespace lockstep
