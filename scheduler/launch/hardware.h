#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kernels/device_kind.h"
#include "scheduler/job/job_file.h"

namespace lockstep {

// What a job runs on, with every `auto` settled but the number of workers on CPUs.
struct Hardware {
  std::string device = "cpu";
  std::string transport = "shm";
  std::optional<int> workers;
  int gpus = 0;             // Visible ones, if the job uses them.
  std::string description;  // Of the first of those.
  std::optional<std::string> warning;
};

// It looks for GPUs only if the job could use them. Throws kBadInput, at the key to change, if the
// job asks for what is not there.
Hardware ChooseHardware(const LoadedJob& loaded, const std::function<DeviceInventory()>& find_gpus,
                        bool under_mpirun = false);

}  // namespace lockstep
