#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/optim/optimizer_config.h"
#include "engine/passes/sums.h"

namespace lockstep {

struct UpdateOptions {
  OptimizerConfig optimizer;
  std::optional<double> clip_norm;
  std::set<std::string> no_decay;
  std::vector<FoldedState> folded;
  // Set if ranks compute the sums of their own micro-batches, this many in all. Otherwise the
  // graph describes the whole global batch.
  std::optional<int64_t> micro_batches;
};

// Appends the update to a graph of sums: the division by the number of targets, the norm,
// clipping, the optimizer and the folded state. The result writes the state and reports
// port::kMeanLoss, kGradientNorm, kApplied and kStops. If the loss or the norm is not finite, the
// state keeps its values. Every write depends on every sum, so none comes before the last
// collective.
Graph AddOptimizer(const Graph& sums, const UpdateOptions& options);

// The name of the state that an optimizer keeps in `slot` for a parameter.
std::string OptimizerStateName(const std::string& slot, const std::string& parameter);

}  // namespace lockstep
