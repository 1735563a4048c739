#include "scheduler/launch/hardware.h"

#include "kernels/base/number_text.h"
#include "kernels/devices.h"
#include "scheduler/host/local_layout.h"
#include "scheduler/job/job_rules.h"

namespace lockstep {
namespace {

constexpr std::string_view kWhyNotReproducible =
    "Apple's library does not promise the order of its sums";

void CheckKeysForMps(const LoadedJob& loaded) {
  if (loaded.job.cluster().backend() == "nccl") {
    throw loaded.origins.ErrorAt("cluster.backend",
                                 "nccl joins NVIDIA GPUs, and cannot be used with mps. Set "
                                 "cluster.backend=auto");
  }
  if (loaded.job.train().reproducible() && loaded.job.cluster().device() == "mps") {
    throw loaded.origins.ErrorAt("train.reproducible",
                                 "a job on mps cannot be reproducible: ", kWhyNotReproducible,
                                 ". Set cluster.device=cpu");
  }
}

std::string WarningForMps(const proto::Job& job) {
  return absl::StrCat(CaveatOf("mps"),
                      ". Check this GPU with trainctl doctor, or set cluster.device=cpu",
                      job.train().tf32() ? ". train.tf32 has no effect on it" : "");
}

}  // namespace

Hardware ChooseHardware(const LoadedJob& loaded, const std::function<DeviceInventory()>& find_gpus,
                        bool under_mpirun) {
  const proto::Job& job = loaded.job;
  const proto::Cluster& cluster = job.cluster();
  const bool wants_nccl = cluster.backend() == "nccl";
  if (cluster.backend() == "mpi" && !under_mpirun) {
    throw loaded.origins.ErrorAt("cluster.backend",
                                 "mpi joins the ranks of Open MPI's mpirun. Run mpirun -np N "
                                 "trainctl launch JOB, or set cluster.backend=auto");
  }
  Hardware hardware;
  if (under_mpirun) hardware.transport = "mpi";
  if (cluster.backend() == "gloo" || cluster.backend() == "shm")
    hardware.transport = cluster.backend();
  const int given = GivenWorkers(job.parallel());
  if (job.parallel().has_data() || given > 1) hardware.workers = given;
  if (cluster.has_workers()) hardware.workers = cluster.workers();
  if (cluster.device() == "cpu") {
    if (!wants_nccl) return hardware;
    throw loaded.origins.ErrorAt(
        "cluster.backend",
        "nccl joins GPUs, but \"cluster.device\" is cpu. Set cluster.backend=auto");
  }

  const DeviceInventory found = find_gpus();
  if (found.devices.empty()) {
    if (cluster.device() != "auto") {
      throw loaded.origins.ErrorAt("cluster.device", cluster.device(),
                                   " cannot be used: ", found.why_none,
                                   ". Or set cluster.device=cpu");
    }
    if (wants_nccl) {
      throw loaded.origins.ErrorAt("cluster.backend", "nccl needs GPUs, but ", found.why_none,
                                   ". Or set cluster.backend=auto");
    }
    if (found.broken) {
      hardware.warning = absl::StrCat("training on the CPU, since ", found.kind,
                                      " cannot be used: ", found.why_none);
    }
    return hardware;
  }
  if (found.kind == "mps") {
    CheckKeysForMps(loaded);
    if (job.train().reproducible()) {
      hardware.warning =
          absl::StrCat("training on the CPU, since train.reproducible cannot hold on mps: ",
                       kWhyNotReproducible);
      return hardware;
    }
    hardware.warning = WarningForMps(job);
  }

  hardware.device = found.kind;
  hardware.gpus = static_cast<int>(found.devices.size());
  hardware.description = found.devices[0].detail;
  const bool is_settled = cluster.has_workers() || job.parallel().has_data();
  const int workers = is_settled ? hardware.workers.value_or(given) : hardware.gpus;
  CheckLayout(loaded, workers, "the job has " + Counted(workers, "GPU"));
  hardware.workers = workers;
  if (wants_nccl && workers > hardware.gpus) {
    throw loaded.origins.ErrorAt("cluster.backend", "nccl needs a GPU for each of the ", workers,
                                 " workers, but ", hardware.gpus,
                                 hardware.gpus == 1 ? " is" : " are",
                                 " visible. Set cluster.workers=", hardware.gpus,
                                 ", or cluster.backend=auto to let workers share them");
  }
  if (found.kind == "cuda" && (wants_nccl || cluster.backend() == "auto") &&
      workers <= hardware.gpus)
    hardware.transport = "nccl";
  return hardware;
}

}  // namespace lockstep
