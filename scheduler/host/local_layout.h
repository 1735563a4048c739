#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// How a job's workers share this machine.
struct LocalLayout {
  int workers = 1;
  int threads = 1;  // Of each worker.
  int usable_cpus = 1;
  // Those that each worker may run on; empty if workers are left where the system puts them.
  std::vector<std::vector<int>> cpus;

  bool oversubscribed() const { return workers * threads > usable_cpus; }
};

// Fills in what the job leaves to `auto`: one worker for each NUMA node, and the usable CPUs shared
// evenly among the workers.
LocalLayout ChooseLocalLayout(std::optional<int> workers, std::optional<int> threads,
                              int usable_cpus, const std::vector<std::vector<int>>& cpus_by_node);
// The same, for the CPUs that this process may use.
LocalLayout ChooseLocalLayout(std::optional<int> workers, std::optional<int> threads);

// "2 workers with 4 threads each, on 8 usable CPUs"
std::string ToString(const LocalLayout& layout);

}  // namespace lockstep
