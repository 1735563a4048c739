#include "engine/passes/update.h"

#include <cmath>
#include <map>

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/placement_ops.h"
#include "engine/optim/optimizer.h"
#include "engine/passes/ports.h"
#include "engine/tensor/context.h"
#include "engine/tensor/trace.h"

namespace lockstep {
namespace {

using NamedTensors = std::map<std::string, Tensor>;

class UpdateBuilder {
 public:
  UpdateBuilder(Trace& trace, const UpdateOptions& options) : trace_(trace), options_(options) {}

  void Build(const NamedTensors& sums, const Tensor& votes) {
    NamedTensors gradients;
    for (const auto& [sum_name, sum] : sums) {
      if (!sum_name.starts_with(port::kGradientPrefix)) continue;
      const std::string name = port::StateOf(sum_name);
      const auto tie = options_.tied.find(name);
      gradients[name] = tie == options_.tied.end() ? sum : AllReduce(sum, tie->second);
    }
    Tensor squares = Full({DType::kF32, {}}, 0);
    for (const auto& [name, gradient] : gradients) {
      if (!options_.counted_elsewhere.contains(name)) squares = squares + Sum(Square(gradient));
    }
    const auto own = [&](const char* name) {
      const bool counts = sums.contains(name) && !options_.counted_elsewhere.contains(port::kLoss);
      return counts ? sums.at(name) : Full({DType::kF32, {}}, 0);
    };
    const Tensors totals =
        SumOverModel({Replicate(squares), own(port::kLoss), own(port::kTargets), votes});
    // A batch whose targets are all ignored has a loss and a gradient of zero.
    const Tensor targets = Maximum(totals[2], 1);
    const Tensor loss = totals[1] / targets;
    const Tensor norm = Sqrt(totals[0]) / targets;
    trace_.Output(port::kVotes, totals[3]);
    // The flag is state: a step may be on its way before the host knows that the last one failed.
    finite_ = IsFinite(loss) * IsFinite(norm) * trace_.Input(port::kApplied, {DType::kBool, {}});
    trace_.Output(port::kMeanLoss, loss);
    trace_.Output(port::kGradientNorm, norm);
    trace_.Output(port::kApplied, finite_);

    Tensor scale = 1 / targets;
    if (options_.clip_norm) scale = scale * Minimum(*options_.clip_norm / (norm + 1e-6), 1);
    const OptimizerStep step(options_.optimizer, trace_.Input(port::kStep, {DType::kF32, {}}),
                             trace_.Input(port::kLearningRate, {DType::kF32, {}}));
    for (const auto& [name, sum] : gradients) UpdateParameter(step, name, sum * scale);
    for (const auto& [name, type, decay] : options_.folded) {
      const auto sample = sums.find(port::Folded(name));
      if (sample == sums.end()) continue;
      const Tensor state = trace_.Input(name, {type.dtype, sample->second.shape()});
      Write(name, Fold(state, std::pow(decay, options_.micro_batches), sample->second));
    }
  }

 private:
  Tensors SumOverModel(Tensors scalars) const {
    if (options_.model_group.empty()) return scalars;
    for (Tensor& scalar : scalars) scalar = Reshape(scalar, {1});
    scalars = Split(AllReduce(Concat(scalars, 0), options_.model_group), 0,
                    std::vector<int64_t>(scalars.size(), 1));
    for (Tensor& scalar : scalars) scalar = Reshape(scalar, {});
    return scalars;
  }

  void UpdateParameter(const OptimizerStep& step, const std::string& name, const Tensor& gradient) {
    const NameScope scope(NameScope::Child(name));
    std::vector<std::string> names = {name};
    for (const std::string& slot : OptimizerSlots(options_.optimizer)) {
      names.push_back(OptimizerStateName(slot, name));
    }
    Tensors state;
    const Placement placement =
        options_.sharded.contains(name) ? Placement::Sharded(0) : Placement();
    for (const std::string& part : names)
      state.push_back(trace_.Input(part, gradient.type(), placement));
    const Decay decay = options_.no_decay.contains(name) ? Decay::kOff : Decay::kOn;
    const Tensors updated = step.Update(state, gradient, decay);
    for (size_t i = 0; i < names.size(); ++i) Write(names[i], updated[i]);
  }

  void Write(const std::string& name, const Tensor& value) {
    trace_.Output(name, Where(finite_, value, trace_.Input(name, value.type())));
  }

  Trace& trace_;
  const UpdateOptions& options_;
  Tensor finite_;
};

}  // namespace

Graph UpdateGraph(const Graph& sums, const UpdateOptions& options) {
  const NameScope scope("update");
  Trace trace;
  // The votes ride with the first sums, so all ranks learn of them at one step, and at no cost.
  const Tensor votes = Replicate(trace.Input(port::kVote, {DType::kF32, {}}, Placement::Partial()));
  // All together and in the inputs' order, which is the order that they will travel in.
  NamedTensors totals;
  for (const auto& [name, value] : sums.inputs) {
    const Tensor sum = trace.Input(name, sums.type(value), sums.values[value].placement);
    totals[name] = options.sharded.contains(port::StateOf(name)) ? ShardRows(sum) : Replicate(sum);
  }
  UpdateBuilder(trace, options).Build(totals, votes);
  return Verified(trace.Finish(), "update");
}

std::string OptimizerStateName(const std::string& slot, const std::string& parameter) {
  return "optimizer/" + slot + "/" + parameter;
}

}  // namespace lockstep
