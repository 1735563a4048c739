#include "engine/passes/add_optimizer.h"

#include <cmath>
#include <map>

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/placement_ops.h"
#include "engine/optim/optimizer.h"
#include "engine/passes/ports.h"
#include "engine/passes/rewriter.h"
#include "engine/tensor/context.h"

namespace lockstep {
namespace {

using NamedTensors = std::map<std::string, Tensor>;

class UpdateBuilder {
 public:
  UpdateBuilder(Trace& trace, const UpdateOptions& options) : trace_(trace), options_(options) {}

  void Build(const NamedTensors& sums) {
    NamedTensors gradients;
    Tensor squares = Full({DType::kF32, {}}, 0);
    for (const auto& [name, sum] : sums) {
      if (!name.starts_with(port::kGradientPrefix)) continue;
      gradients[name.substr(port::kGradientPrefix.size())] = sum;
      squares = squares + Sum(Square(sum));
    }
    // A batch whose targets are all ignored has a loss and a gradient of zero.
    const Tensor targets = Maximum(sums.at(port::kTargets), 1);
    const Tensor loss = sums.at(port::kLoss) / targets;
    const Tensor norm = Sqrt(squares) / targets;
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
      const double total_decay = std::pow(decay, options_.micro_batches.value_or(1));
      Write(name, Fold(trace_.Input(name, type), total_decay, sums.at(port::Folded(name))));
    }
  }

 private:
  void UpdateParameter(const OptimizerStep& step, const std::string& name, const Tensor& gradient) {
    const NameScope scope(NameScope::Child(name));
    std::vector<std::string> names = {name};
    for (const std::string& slot : OptimizerSlots(options_.optimizer)) {
      names.push_back(OptimizerStateName(slot, name));
    }
    Tensors state;
    for (const std::string& part : names) state.push_back(trace_.Input(part, gradient.type()));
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

Graph AddOptimizer(const Graph& sums, const UpdateOptions& options) {
  Rewriter rewriter(sums);
  // The votes ride with the first sums, so all ranks learn of a stop at one step, and at no cost.
  const Tensor own_vote = SumOverRanks(rewriter.trace().Input(port::kStopVote, {DType::kF32, {}}));
  const Tensors outputs = rewriter.Replay({.finish = [&](const std::string&, const Tensor& sum) {
    return options.micro_batches ? SumOverRanks(sum) : sum;
  }});

  const NameScope scope("update");
  const Tensor votes = Replicate(own_vote);
  // All together and in the outputs' order, which is the order that they will travel in.
  NamedTensors totals;
  for (size_t i = 0; i < outputs.size(); ++i) totals[sums.outputs[i].name] = Replicate(outputs[i]);
  rewriter.trace().Output(port::kStops, Cast(votes, DType::kBool));
  UpdateBuilder(rewriter.trace(), options).Build(totals);
  return Verified(rewriter.trace().Finish(), "add optimizer");
}

std::string OptimizerStateName(const std::string& slot, const std::string& parameter) {
  return "optimizer/" + slot + "/" + parameter;
}

}  // namespace lockstep
