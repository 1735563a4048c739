#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

// In each of these, `root` stands before /proc and /sys, so that tests can supply those files.

// The CPUs that this process can keep busy: those of its affinity mask, which follows a cpuset,
// capped by its cgroup's quota. At least 1.
int UsableCpus(const std::string& root = "");

// The tightest CPU quota of this process's cgroup (v1 or v2) and its ancestors, in CPUs.
std::optional<double> CpuQuota(const std::string& root = "");

// The machine's memory, capped by the limits of this process's cgroup and its ancestors.
int64_t UsableMemory(const std::string& root = "");

// Empty where the system does not say.
std::string ProcessorName();

// The CPUs of the affinity mask, by NUMA node. Nodes with none are left out; one always remains.
std::vector<std::vector<int>> AllowedCpusByNode(const std::string& root = "");

// The calling thread's affinity mask, in ascending order.
std::vector<int> AllowedCpus();
// Sets it. Threads and processes that it starts later inherit it.
void SetAllowedCpus(const std::vector<int>& cpus);

}  // namespace lockstep
