#pragma once

#include <optional>
#include <string>

#include "kernels/base/os/network.h"

namespace lockstep {

// This process's place among those that another program has started for one job.
struct Rank {
  std::string launcher;  // Its name, for messages.
  int index = 0;
  int count = 1;
  int local_index = 0;  // Among the ranks of its host.
  int workers_each = 1;
  bool all_on_one_host = false;
  bool under_open_mpi = false;
  std::optional<int> cpus;  // What the launcher has set aside for it, but may not have bound it to.
  // Ranks are either told where rank 0 listens, or find it through a file with this in its name.
  std::optional<Endpoint> coordinator;
  std::string launch_id;

  int workers() const { return count * workers_each; }
};

// Reads the environment. Nothing if no launcher started this process. Throws kBadInput.
std::optional<Rank> DetectRank(bool has_terminal);

}  // namespace lockstep
