#pragma once

#include <cstdint>
#include <vector>

#include "engine/training/step_graphs.h"

namespace lockstep {

namespace proto {
class Plan;
}

struct ProgramsWanted {
  std::vector<int64_t> train_batches;  // Every size of global batch that will occur.
  std::vector<int64_t> eval_batches;
  // Only for the first rank of each stage, which has the most to hold and to do. Such a plan cannot
  // run.
  bool first_ranks_only = false;
};

// Adds what each rank runs: its schedules, and the graphs that they call. `initialize` gives the
// first values of the state, as if for one device.
void AddPrograms(const Training& training, const Graph& initialize, const ProgramsWanted& wanted,
                 proto::Plan& plan);

}  // namespace lockstep
