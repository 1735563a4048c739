#include "scheduler/launch/hardware.h"

#include "scheduler/job/job_rules.h"

namespace lockstep {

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
    if (cluster.device() == "cuda") {
      throw loaded.origins.ErrorAt("cluster.device", "cuda cannot be used: ", found.why_none,
                                   ". Or set cluster.device=cpu");
    }
    if (wants_nccl) {
      throw loaded.origins.ErrorAt("cluster.backend", "nccl needs GPUs, but ", found.why_none,
                                   ". Or set cluster.backend=auto");
    }
    if (found.broken)
      hardware.warning = "training on the CPU, since cuda cannot be used: " + found.why_none;
    return hardware;
  }

  hardware.device = "cuda";
  hardware.gpus = static_cast<int>(found.devices.size());
  hardware.description = found.devices[0].detail;
  const bool is_settled = cluster.has_workers() || job.parallel().has_data();
  const int workers = is_settled ? hardware.workers.value_or(given) : hardware.gpus;
  CheckLayout(loaded, workers, absl::StrCat("the job has ", workers, " GPUs"));
  hardware.workers = workers;
  if (wants_nccl && workers > hardware.gpus) {
    throw loaded.origins.ErrorAt("cluster.backend", "nccl needs a GPU for each of the ", workers,
                                 " workers, but ", hardware.gpus,
                                 hardware.gpus == 1 ? " is" : " are",
                                 " visible. Set cluster.workers=", hardware.gpus,
                                 ", or cluster.backend=auto to let workers share them");
  }
  if ((wants_nccl || cluster.backend() == "auto") && workers <= hardware.gpus)
    hardware.transport = "nccl";
  return hardware;
}

}  // namespace lockstep
