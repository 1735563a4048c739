#include "kernels/cpu/direct/batch_norm.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/highway_targets.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct/batch_norm.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h:
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls visit(vector type, first channel) to cover the channels.
template <typename T, typename Visitor>
HWY_INLINE void ForEachVector(int64_t channels, const Visitor& visit) {
  const hn::ScalableTag<T> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  int64_t c = 0;
  for (; c + lanes <= channels; c += lanes) visit(whole, c);
  for (; c < channels; ++c) visit(hn::CappedTag<T, 1>(), c);
}

template <typename D>
HWY_INLINE hn::Vec<D> Widen(D doubles, const float* from) {
  return hn::PromoteTo(doubles, hn::LoadU(hn::Rebind<float, D>(), from));
}

// With u = x - centre and v = dy, or u where dy is null: adds Σv to sums and Σuv to products.
void AddSums(int64_t rows, int64_t channels, const float* dy, const float* x, const float* centre,
             double* sums, double* products) {
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, rows) * channels;
    ForEachVector<double>(channels, [=](auto d, int64_t c) HWY_ATTR {
      const auto middle = Widen(d, centre + c);
      auto sum = hn::LoadU(d, sums + c);
      auto product = hn::LoadU(d, products + c);
      for (int64_t i = first * channels + c; i < end; i += channels) {
        const auto u = Widen(d, x + i) - middle;
        const auto v = dy != nullptr ? Widen(d, dy + i) : u;
        sum += v;
        product = hn::MulAdd(u, v, product);
      }
      hn::StoreU(sum, d, sums + c);
      hn::StoreU(product, d, products + c);
    });
  }
}

// dx = (dy - shift - (x - mean) · slope) · scale, whose three factors lie end to end.
void InputGradRows(int64_t begin, int64_t end, int64_t channels, BatchNormGradOperands operands,
                   const float* factors) {
  for (int64_t row = begin * channels; row < end * channels; row += channels) {
    ForEachVector<float>(channels, [=](auto d, int64_t c) HWY_ATTR {
      const auto centred = hn::LoadU(d, operands.x + row + c) - hn::LoadU(d, operands.mean + c);
      const auto shifted = hn::LoadU(d, operands.dy + row + c) - hn::LoadU(d, factors + c);
      const auto rest = hn::NegMulAdd(centred, hn::LoadU(d, factors + channels + c), shifted);
      hn::StoreU(rest * hn::LoadU(d, factors + 2 * channels + c), d, operands.dx + row + c);
    });
  }
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(AddSums);
HWY_EXPORT(InputGradRows);

namespace {

// A thread's sums and products, on cache lines of their own.
int64_t ThreadDoubles(const ChannelRows& shape) {
  return RoundUp(2 * shape.channels, kBufferAlignment / SizeOf(DType::kF64));
}

// AddSums over all the rows. Returns the sums, which the products follow.
double* SumColumns(const ChannelRows& shape, const float* dy, const float* x, const float* centre,
                   void* scratch) {
  const int64_t channels = shape.channels;
  const int64_t stride = ThreadDoubles(shape);
  auto* totals = static_cast<double*>(scratch);
  std::fill_n(totals, shape.threads * stride, 0.0);
  ParallelFor(shape.threads, shape.rows, [&](int64_t begin, int64_t end, int thread) {
    double* sums = totals + thread * stride;
    const int64_t offset = begin * channels;
    HWY_DYNAMIC_DISPATCH(AddSums)(end - begin, channels, dy != nullptr ? dy + offset : nullptr,
                                  x + offset, centre, sums, sums + channels);
  });
  for (int thread = 1; thread < shape.threads; ++thread) {
    for (int64_t i = 0; i < 2 * channels; ++i) totals[i] += totals[thread * stride + i];
  }
  return totals;
}

}  // namespace

int64_t ChannelRows::scratch_bytes() const {
  return threads * ThreadDoubles(*this) * SizeOf(DType::kF64) + 3 * channels * SizeOf(DType::kF32);
}

// One pass is enough, because distances from the first row are on the scale of the spread.
void BatchMoments(const ChannelRows& shape, const float* x, float* mean, float* variance,
                  void* scratch) {
  const double* sums = SumColumns(shape, /*dy=*/nullptr, x, /*centre=*/x, scratch);
  const auto count = static_cast<double>(shape.rows);
  for (int64_t c = 0; c < shape.channels; ++c) {
    const double offset = sums[c] / count;
    mean[c] = static_cast<float>(x[c] + offset);
    variance[c] = static_cast<float>(sums[shape.channels + c] / count - offset * offset);
  }
}

void BatchNormGrad(const ChannelRows& shape, double epsilon, const BatchNormGradOperands& operands,
                   void* scratch) {
  const int64_t channels = shape.channels;
  const auto count = static_cast<double>(shape.rows);
  double* sums = SumColumns(shape, operands.dy, operands.x, operands.mean, scratch);
  auto* factors = reinterpret_cast<float*>(sums + shape.threads * ThreadDoubles(shape));
  for (int64_t c = 0; c < channels; ++c) {
    const double sigma = std::sqrt(operands.variance[c] + epsilon);
    const double dweight = sums[channels + c] / sigma;
    operands.dweight[c] = static_cast<float>(dweight);
    operands.dbias[c] = static_cast<float>(sums[c]);
    factors[c] = static_cast<float>(sums[c] / count);
    factors[channels + c] = static_cast<float>(dweight / sigma / count);
    factors[2 * channels + c] = static_cast<float>(operands.weight[c] / sigma);
  }
  ParallelFor(shape.threads, shape.rows, [&](int64_t begin, int64_t end, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(InputGradRows)(begin, end, channels, operands, factors);
  });
}

}  // namespace lockstep::cpu
#endif
