#include "engine/training/objective.h"

#include <cmath>

#include "engine/ops/ops.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

Shape PerSample(const Tensor& batch) { return {batch.shape().begin() + 1, batch.shape().end()}; }

// People save labels as [N] and as [N,1] alike.
bool SameButForOnes(Shape a, Shape b) {
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

Tensor CountOf(const Tensor& condition) { return Sum(Cast(condition, DType::kF32)); }

Objective CrossEntropyObjective(const Tensor& outputs, const Tensor& labels) {
  // An image's classes are its channels; otherwise they come last.
  const Tensor logits = outputs.rank() == 4 ? Permute(outputs, {0, 2, 3, 1}) : outputs;
  const Shape rows(logits.shape().begin(), logits.shape().end() - 1);
  if (rows.empty() || !SameButForOnes(rows, labels.shape())) {
    const char* advice = "";
    if (SameButForOnes(outputs.shape(), labels.shape()))
      advice = ". Targets are class numbers, not one-hot rows";
    if (PerSample(outputs).size() > 1 && labels.rank() == 1)
      advice = ". Is a flatten layer missing?";
    throw BadInput("cross_entropy needs a score for each class of each target, but for one sample ",
                   "the model gives ", ToString(PerSample(outputs)), " and the targets are ",
                   ToString(PerSample(labels)), advice);
  }
  const Tensor targets = Reshape(labels, rows);
  return {Sum(CrossEntropy(logits, targets)), CountOf(NotEqual(targets, kIgnoredTarget)),
          CountOf(Equal(ArgMax(logits, -1), targets)), logits.size(-1)};
}

}  // namespace

Objective OwnObjective(const Tensor& loss, int64_t samples) {
  if (!IsFloat(loss.dtype()) || loss.elements() == 0)
    throw BadInput("a loss must be one or more floats, not ", ToString(loss.type()));
  const TensorType scalar = {DType::kF32, {}};
  const auto count = static_cast<double>(loss.rank() == 0 ? samples : loss.elements());
  return {Cast(loss.rank() == 0 ? loss * count : Sum(loss), DType::kF32), Full(scalar, count),
          Full(scalar, NAN)};
}

Objective ComputeObjective(Loss loss, const Tensor& outputs, const Tensor& targets) {
  if (outputs.rank() == 0 || outputs.size(0) != targets.size(0)) {
    throw BadInput("the model's output ", ToString(outputs.shape()), " has no row for each sample");
  }
  if (loss == Loss::kCrossEntropy) return CrossEntropyObjective(outputs, targets);

  if (!SameButForOnes(outputs.shape(), targets.shape())) {
    throw BadInput(loss == Loss::kMse ? "mse" : "binary_cross_entropy",
                   " needs a target for each output, but for one sample the model gives ",
                   ToString(PerSample(outputs)), " and the targets are ",
                   ToString(PerSample(targets)));
  }
  const Tensor wanted = Reshape(Cast(targets, outputs.dtype()), outputs.shape());
  const TensorType scalar = {DType::kF32, {}};
  const Tensor count = Full(scalar, static_cast<double>(outputs.elements()));
  if (loss == Loss::kMse) return {Sum(Square(outputs - wanted)), count, Full(scalar, 0)};
  // This form never takes the exponential of a positive number.
  const Tensor losses = Maximum(outputs, 0) - outputs * wanted + Log1p(Exp(-Abs(outputs)));
  return {Sum(losses), count, CountOf(Equal(Less(0, outputs), Less(0.5, wanted)))};
}

}  // namespace lockstep
