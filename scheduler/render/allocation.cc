#include "scheduler/render/allocation.h"

#include <libdeflate.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "scheduler/job/job_rules.h"
#include "scheduler/job/scalars.h"

namespace lockstep {
namespace {

constexpr int kMostWorkers = 1024;
constexpr int kLongestGrace = 65535;  // Slurm's limit.

std::string LabelOf(const std::string& name) {
  constexpr size_t kLongest = 40;
  std::string label;
  for (const char c : name.substr(0, kLongest)) {
    if (absl::ascii_isalnum(c)) label += absl::ascii_tolower(c);
    if (!absl::ascii_isalnum(c) && !label.empty() && label.back() != '-') label += '-';
  }
  if (label.empty() || !absl::ascii_isalpha(label.front())) label.insert(0, "job-");
  if (label.back() == '-') label.pop_back();
  if (label == name) return label;
  return absl::StrFormat("%s-%08x", label, libdeflate_crc32(0, name.data(), name.size()));
}

// Nobody knows beforehand which host will serve it, and a job's user is not root.
int MetricsPort(const std::string& address) {
  constexpr int kLeastPort = 1024;
  int port = 0;
  if (!address.starts_with(':') || !absl::SimpleAtoi(address.substr(1), &port) ||
      port < kLeastPort || port > UINT16_MAX) {
    throw BadInput("--metrics must be :PORT, with a port from ", kLeastPort, " to ", UINT16_MAX,
                   ", not ", Quoted(address));
  }
  return port;
}

void CheckAgainstJob(const NodeRequest& asked, const LoadedJob& loaded) {
  const proto::Cluster& cluster = loaded.job.cluster();
  if (cluster.backend() == "mpi")
    throw loaded.origins.ErrorAt(
        "cluster.backend",
        "mpi needs mpirun, which a rendered job does not use. Set cluster.backend=auto");
  if (cluster.device() == "mps")
    throw loaded.origins.ErrorAt("cluster.device",
                                 "mps needs an Apple GPU, and a rendered job runs on Linux nodes "
                                 "with CPUs or NVIDIA GPUs. Set cluster.device=auto");
  if (asked.gpus_per_node == 0 && (cluster.device() == "cuda" || cluster.backend() == "nccl"))
    throw loaded.origins.ErrorAt(cluster.device() == "cuda" ? "cluster.device" : "cluster.backend",
                                 "the job needs GPUs. Add --gpus-per-node N");
  if (asked.gpus_per_node > 0 && cluster.device() == "cpu")
    throw loaded.origins.ErrorAt(
        "cluster.device",
        "the job would leave the GPUs of --gpus-per-node idle. Set cluster.device=auto");
  const int workers = asked.nodes * asked.workers_per_node();
  CheckLayout(loaded, workers,
              absl::StrCat("--nodes and --gpus-per-node make ", workers, " workers"));
}

}  // namespace

NodeRequest RequestNodes(const RenderRequest& request, const LoadedJob& loaded) {
  const proto::Job& job = loaded.job;
  if (request.gpus_per_node < 0 || request.gpus_per_node > kMostWorkers)
    throw BadInput("--gpus-per-node must be from 0 to ", kMostWorkers, ", not ",
                   request.gpus_per_node);
  NodeRequest asked = {.name = LabelOf(job.name()), .gpus_per_node = request.gpus_per_node};
  const int workers = std::max(job.cluster().workers(), GivenWorkers(job.parallel()));
  asked.nodes = request.nodes.value_or((workers - 1) / asked.workers_per_node() + 1);
  if (const int most = kMostWorkers / asked.workers_per_node();
      asked.nodes < 1 || asked.nodes > most)
    throw BadInput("--nodes must be from 1 to ", most, ", not ", asked.nodes,
                   ": a job has at most ", kMostWorkers, " workers");
  const double grace = ParseSeconds(request.grace).value_or(0);
  if (grace < 1 || grace > kLongestGrace)
    throw BadInput("--grace must be a duration from 1s to ", kLongestGrace, "s, such as 2m, not ",
                   Quoted(request.grace));
  asked.grace_seconds = static_cast<int>(std::ceil(grace));
  if (request.metrics) asked.metrics_port = MetricsPort(*request.metrics);
  CheckAgainstJob(asked, loaded);
  return asked;
}

}  // namespace lockstep
