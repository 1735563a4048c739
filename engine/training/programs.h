#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/training/recipe.h"

// From forward graphs to what each replica runs.
namespace lockstep {

namespace proto {
class Program;
}

// The forward graph of a batch of that many samples, written for one device. It reads port::Field
// and the model's variables, and gives port::kLoss and kTargets, and the state that it writes.
using ForwardTracer = std::function<Graph(int64_t samples)>;

// One step on a global batch: backward, the exchange of gradients and the update of `parameters`.
proto::Program TrainingProgram(const ForwardTracer& forward, int64_t batch,
                               const std::vector<std::string>& parameters, const Recipe& recipe,
                               int replicas);

// The outputs of `forward`, summed over a global batch.
proto::Program EvaluationProgram(const ForwardTracer& forward, int64_t batch, const Recipe& recipe,
                                 int replicas);

}  // namespace lockstep
