// macOS has no affinity masks, cgroups or NUMA nodes.
#include <numeric>

#include "kernels/base/os/cpus.h"
#include "kernels/base/os/sysctl_macos.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {

// Only the fastest kind of core counts: a team of threads waits for its slowest member.
int UsableCpus(const std::string& /*root*/) {
  for (const char* name : {"hw.perflevel0.logicalcpu", "hw.logicalcpu"}) {
    if (const int count = SysctlNumber<int32_t>(name).value_or(0); count > 0) return count;
  }
  return 1;
}

std::optional<double> CpuQuota(const std::string& /*root*/) { return std::nullopt; }

int64_t UsableMemory(const std::string& /*root*/) {
  const std::optional<int64_t> bytes = SysctlNumber<int64_t>("hw.memsize");
  if (!bytes) throw SystemFailure("cannot read hw.memsize");
  return *bytes;
}

std::string ProcessorName() { return SysctlText("machdep.cpu.brand_string"); }

std::vector<std::vector<int>> AllowedCpusByNode(const std::string& /*root*/) {
  return {AllowedCpus()};
}

// These name no real cores. They let the workers of one host divide its cores among themselves.
std::vector<int> AllowedCpus() {
  std::vector<int> cpus(UsableCpus());
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

void SetAllowedCpus(const std::vector<int>& /*cpus*/) {}

}  // namespace lockstep
