#pragma once

#include <functional>
#include <memory>

#include "comm/testing/ranks.h"
#include "engine/models/models.h"
#include "engine/testing/tensors.h"
#include "engine/training/traced_model.h"

// For tests: small jobs, trained by an eager loop and by compiled plans.
namespace lockstep {

inline constexpr int kClasses = 5;
inline constexpr double kTestRate = 0.05;

// A model, and a step for each batch size.
struct Experiment {
  std::function<std::unique_ptr<Module>()> model;
  TensorType input;
  Shape target;
  std::vector<int64_t> batches;
  Recipe recipe = {.seed = 3, .optimizer = SgdConfig{.momentum = 0.9, .weight_decay = 0.1}};
  int64_t poisoned_step = 0;  // Its last sample holds a NaN.

  SampleSpec Spec() const { return {{{"inputs", input}}, {{"targets", {DType::kI32, target}}}}; }
  // Inputs, then targets, some of which are ignored.
  Tensors Data(int64_t step) const;
};

Experiment WithConfig(const ModelConfig& config, const TensorType& input, const Shape& target);
Experiment ConvNet();
Experiment DeepConvNet();
Experiment Transformer();
Experiment SmallLlama(bool tied);

Experiment Clipped(Experiment experiment);
Experiment Reproducible(Experiment experiment, int64_t micro_batch);  // And clipped.

// The oracle: an ordinary eager loop over the micro-batches, on one device. It gives "loss" and
// "norm" by step, the final variables by name, and "evaluation": the three sums of the first batch
// at the end.
NamedValues TrainEagerly(const Experiment& experiment);

// The same from ranks that are threads, with the optimizer's state too. Blocks are shared evenly
// among the stages, unless the mesh says how. Any two ranks that hold one value must have the same
// bits.
NamedValues TrainCompiled(const Experiment& experiment, Parallelism mesh = {}, int threads = 1);
NamedValues TrainCompiled(const Experiment& experiment, Parallelism mesh, const DeviceOpener& open);

void ExpectSameBits(const NamedValues& actual, const NamedValues& expected);

}  // namespace lockstep
