#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/device_kind.h"

namespace lockstep {

struct CheckResult {
  std::string name;  // Such as "cuda:0/Matmul" or "nccl/cuda".
  int cases = 0;
  std::string fault;  // Empty if it passed.
};

// A kind of device, or a back end for collectives.
struct Finding {
  std::string name;
  std::vector<DeviceInventory::Entry> devices;
  std::vector<DeviceInventory::Entry> software;
  std::string why_missing;  // Empty if it can be used.
  bool broken = false;      // It is missing although its hardware seems to be there.
  std::vector<CheckResult> checks;
  std::string caveat;  // Told whether or not it can be used.

  bool failed() const;
};

struct DoctorOptions {
  bool full = false;  // Every case of every kernel, on the first device of each kind.
  std::string only;   // A device, a back end or DEVICE/KERNEL. Empty for all.
};

// Looks at this machine, and gives each finding to `report` as soon as it is known. Throws
// kBadInput if `only` names nothing.
std::vector<Finding> Examine(const DoctorOptions& options,
                             const std::function<void(const Finding&)>& report);

}  // namespace lockstep
