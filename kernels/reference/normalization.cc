#include <algorithm>

#include "kernels/reference/kernels.h"

namespace lockstep::reference {
namespace {

// Both norms scale and shift along axis 1. They differ in `axis`, the one that their statistics
// keep: this is how many elements each statistic covers.
double Population(const View& x, int axis) {
  Shape shape = x.shape();
  shape[axis] = 1;
  return static_cast<double>(NumElements(shape));
}

void Normalize(int axis, double epsilon, const Views& in, const Views& out) {
  const View& x = in[0];
  const View& weight = in[1];
  const View& bias = in[2];
  const double count = Population(x, axis);
  Totals mean(out[1].shape());
  Totals variance(out[2].shape());
  const auto centred = [&](const Index& i) { return x[i] - mean(i[axis]); };
  ForEachIndex(x.shape(), [&](const Index& i) { mean(i[axis]) += x[i] / count; });
  ForEachIndex(x.shape(),
               [&](const Index& i) { variance(i[axis]) += centred(i) * centred(i) / count; });
  ForEachIndex(x.shape(), [&](const Index& i) {
    out[0][i] = centred(i) / std::sqrt(variance(i[axis]) + epsilon) * weight(i[1]) + bias(i[1]);
  });
  mean.StoreTo(out[1]);
  variance.StoreTo(out[2]);
}

// With z the normalised x and dz = dy · weight: dx = (dz - mean(dz) - z · mean(dz · z)) / σ.
void NormalizeGrad(int axis, double epsilon, const Views& in, const Views& out) {
  const View& dy = in[0];
  const View& x = in[1];
  const View& weight = in[2];
  const View& mean = in[3];
  const View& variance = in[4];
  const double count = Population(x, axis);
  const auto sigma = [&](const Index& i) { return std::sqrt(variance(i[axis]) + epsilon); };
  const auto z = [&](const Index& i) { return (x[i] - mean(i[axis])) / sigma(i); };
  const auto dz = [&](const Index& i) { return dy[i] * weight(i[1]); };
  Totals dweight(weight.shape());
  Totals dbias(weight.shape());
  Totals mean_dz(mean.shape());
  Totals mean_dz_z(mean.shape());
  ForEachIndex(x.shape(), [&](const Index& i) {
    dweight(i[1]) += dy[i] * z(i);
    dbias(i[1]) += dy[i];
    mean_dz(i[axis]) += dz(i) / count;
    mean_dz_z(i[axis]) += dz(i) * z(i) / count;
  });
  ForEachIndex(x.shape(), [&](const Index& i) {
    out[0][i] = (dz(i) - mean_dz(i[axis]) - z(i) * mean_dz_z(i[axis])) / sigma(i);
  });
  dweight.StoreTo(out[1]);
  dbias.StoreTo(out[2]);
}

std::vector<double> Row(const View& x, int64_t n) {
  std::vector<double> row(x.size(1));
  for (int64_t c = 0; c < x.size(1); ++c) row[c] = x(n, c);
  return row;
}

bool IsClass(double target, const View& logits) {
  return target >= 0 && target < static_cast<double>(logits.size(1));
}

}  // namespace

double LogSumExp(const std::vector<double>& x) {
  double shift = x.empty() ? 0 : *std::max_element(x.begin(), x.end());
  if (std::isinf(shift)) shift = 0;
  double sum = 0;
  for (double value : x) sum += std::exp(value - shift);
  return shift + std::log(sum);
}

void Run(const kernel::LayerNorm& op, const Views& in, const Views& out) {
  Normalize(/*axis=*/0, op.epsilon, in, out);
}

void Run(const kernel::LayerNormGrad& op, const Views& in, const Views& out) {
  NormalizeGrad(/*axis=*/0, op.epsilon, in, out);
}

void Run(const kernel::BatchNorm& op, const Views& in, const Views& out) {
  Normalize(/*axis=*/1, op.epsilon, in, out);
}

void Run(const kernel::BatchNormGrad& op, const Views& in, const Views& out) {
  NormalizeGrad(/*axis=*/1, op.epsilon, in, out);
}

void Run(const kernel::Softmax& /*op*/, const Views& in, const Views& out) {
  const View& x = in[0];
  for (int64_t n = 0; n < x.size(0); ++n) {
    const double log_sum = LogSumExp(Row(x, n));
    for (int64_t c = 0; c < x.size(1); ++c) out[0](n, c) = std::exp(x(n, c) - log_sum);
  }
}

void Run(const kernel::CrossEntropy& /*op*/, const Views& in, const Views& out) {
  const View& logits = in[0];
  for (int64_t n = 0; n < logits.size(0); ++n) {
    const double target = in[1](n);
    const double log_sum = LogSumExp(Row(logits, n));
    out[0](n) = IsClass(target, logits) ? log_sum - logits(n, static_cast<int64_t>(target)) : 0;
    out[1](n) = log_sum;
  }
}

void Run(const kernel::CrossEntropyGrad& /*op*/, const Views& in, const Views& out) {
  const View& dloss = in[0];
  const View& logits = in[1];
  ForEachIndex(logits.shape(), [&](const Index& i) {
    const double target = in[2](i[0]);
    const double probability = std::exp(logits[i] - in[3](i[0]));
    const double one_hot = target == static_cast<double>(i[1]) ? 1 : 0;
    out[0][i] = IsClass(target, logits) ? dloss(i[0]) * (probability - one_hot) : 0;
  });
}

}  // namespace lockstep::reference
