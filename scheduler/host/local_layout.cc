#include "scheduler/host/local_layout.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/number_text.h"
#include "kernels/base/os/cpus.h"

namespace lockstep {

LocalLayout ChooseLocalLayout(std::optional<int> workers, std::optional<int> threads) {
  return ChooseLocalLayout(workers, threads, UsableCpus(), AllowedCpusByNode());
}

LocalLayout ChooseLocalLayout(std::optional<int> workers, std::optional<int> threads,
                              int usable_cpus, const std::vector<std::vector<int>>& cpus_by_node) {
  const auto nodes = static_cast<int>(cpus_by_node.size());
  LocalLayout layout = {.workers = workers.value_or(std::min(nodes, usable_cpus)),
                        .usable_cpus = usable_cpus};
  layout.threads = threads.value_or(std::max(1, usable_cpus / layout.workers));

  // A job that fills every CPU gives each worker its own. Otherwise the threads that wake for
  // collectives lead the system to queue two workers on one core while another is idle.
  std::vector<int> all;
  for (const std::vector<int>& cpus : cpus_by_node) all.insert(all.end(), cpus.begin(), cpus.end());
  if (layout.workers > 1 && layout.workers * layout.threads == usable_cpus &&
      std::ssize(all) == usable_cpus) {
    for (auto first = all.begin(); first != all.end(); first += layout.threads) {
      layout.cpus.emplace_back(first, first + layout.threads);
    }
    return layout;
  }

  // A smaller job is tied to whole nodes, and only when it spreads evenly over all of them. Another
  // job on this host then finds no node fuller than the rest, and no core taken.
  const int threads_on_node = layout.workers / nodes * layout.threads;
  const bool every_node_has_room =
      std::all_of(cpus_by_node.begin(), cpus_by_node.end(), [&](const std::vector<int>& cpus) {
        return std::cmp_greater_equal(cpus.size(), threads_on_node);
      });
  if (nodes > 1 && layout.workers % nodes == 0 && every_node_has_room) {
    for (int rank = 0; rank < layout.workers; ++rank) {
      layout.cpus.push_back(cpus_by_node[rank * nodes / layout.workers]);
    }
  }
  return layout;
}

std::string ToString(const LocalLayout& layout) {
  return absl::StrCat(Counted(layout.workers, "worker"), " with ",
                      Counted(layout.threads, "thread"), layout.workers == 1 ? "" : " each",
                      ", on ", Counted(layout.usable_cpus, "usable CPU"));
}

}  // namespace lockstep
