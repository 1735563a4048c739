#include "scheduler/launch/rank.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "kernels/base/error.h"
#include "kernels/base/os/process.h"
#include "scheduler/host/environment.h"

namespace lockstep {
namespace {

constexpr int kMostRankedWorkers = 1024;

int RequiredNumber(const char* name, const char* because) {
  if (const std::optional<int> number = NumberInEnvironment(name)) return *number;
  throw BadInput(because, " is set, so ", name, " must be too");
}

// The values of those that are set, as part of a file's name.
std::string IdOf(std::initializer_list<const char*> names) {
  constexpr size_t kLongest = 200;
  std::string id = "of";
  for (const char* name : names) {
    if (const std::optional<std::string> value = TextInEnvironment(name))
      absl::StrAppend(&id, "-", *value);
  }
  std::ranges::replace_if(id, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  return id.substr(id.size() - std::min(id.size(), kLongest));
}

std::optional<Rank> ByOwnVariables() {
  constexpr const char* kSign = "LOCKSTEP_COORDINATOR";
  const std::optional<std::string> address = TextInEnvironment(kSign);
  if (!address) return std::nullopt;
  const bool is_pod =
      TextInEnvironment("JOB_COMPLETION_INDEX") && !TextInEnvironment("LOCKSTEP_NODE");
  Rank rank = {.launcher = is_pod ? "Kubernetes" : "LOCKSTEP_NODES",
               .index = RequiredNumber(is_pod ? "JOB_COMPLETION_INDEX" : "LOCKSTEP_NODE", kSign),
               .count = RequiredNumber("LOCKSTEP_NODES", kSign),
               .workers_each = NumberInEnvironment("LOCKSTEP_WORKERS_PER_NODE").value_or(1)};
  try {
    rank.coordinator = ParseEndpoint(*address);
  } catch (const Error& error) {
    throw BadInput(kSign, ": ", error.what());
  }
  if (rank.coordinator->port == 0) throw BadInput(kSign, " needs a port other than 0");
  return rank;
}

// Open MPI's variables, or those of Hydra, which starts MPICH's and Intel's ranks.
std::optional<Rank> ByMpirun() {
  const bool open_mpi = TextInEnvironment("OMPI_COMM_WORLD_RANK").has_value();
  if (!open_mpi && !(TextInEnvironment("PMI_RANK") && TextInEnvironment("MPI_LOCALRANKID")))
    return std::nullopt;
  const char* sign = open_mpi ? "OMPI_COMM_WORLD_RANK" : "PMI_RANK";
  const int count = RequiredNumber(open_mpi ? "OMPI_COMM_WORLD_SIZE" : "PMI_SIZE", sign);
  return Rank{.launcher = "mpirun",
              .index = RequiredNumber(sign, sign),
              .count = count,
              .local_index =
                  RequiredNumber(open_mpi ? "OMPI_COMM_WORLD_LOCAL_RANK" : "MPI_LOCALRANKID", sign),
              .all_on_one_host = NumberInEnvironment(open_mpi ? "OMPI_COMM_WORLD_LOCAL_SIZE"
                                                              : "MPI_LOCALNRANKS") == count,
              .under_open_mpi = open_mpi,
              .launch_id = IdOf({"SLURM_JOB_ID", "PMIX_NAMESPACE"})};
}

// A batch script has SLURM_PROCID too, but is no step. Nor is a command in the shell that
// `srun --pty` gives. An srun from that shell passes its variables on, but not its terminal.
std::optional<Rank> BySrun(bool has_terminal) {
  constexpr const char* kSign = "SLURM_STEP_NUM_TASKS";
  const std::optional<int> count = NumberInEnvironment(kSign);
  const bool is_in_shell = has_terminal && TextInEnvironment("SLURM_PTY_PORT") &&
                           NumberInEnvironment("SLURM_TASK_PID") != ProcessId();
  if (!count || is_in_shell) return std::nullopt;
  return Rank{.launcher = "srun",
              .index = RequiredNumber("SLURM_PROCID", kSign),
              .count = *count,
              .local_index = RequiredNumber("SLURM_LOCALID", kSign),
              .all_on_one_host = NumberInEnvironment("SLURM_STEP_NUM_NODES") == 1,
              .cpus = NumberInEnvironment("SLURM_CPUS_PER_TASK"),
              .launch_id = IdOf({"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID"})};
}

}  // namespace

// The innermost launcher counts: mpirun may itself run under Slurm, or in a pod.
std::optional<Rank> DetectRank(bool has_terminal) {
  std::optional<Rank> rank = ByMpirun();
  if (!rank) rank = ByOwnVariables();
  if (!rank) rank = BySrun(has_terminal);
  if (!rank) return rank;
  const int64_t workers = int64_t{rank->count} * rank->workers_each;
  if (workers < 1 || workers > kMostRankedWorkers)
    throw BadInput(rank->launcher, " makes ", workers, " workers, but a job has 1 to ",
                   kMostRankedWorkers);
  if (rank->index >= rank->count)
    throw BadInput("under ", rank->launcher, " this process is number ", rank->index, " of ",
                   rank->count, ", but they count from 0");
  return rank;
}

}  // namespace lockstep
