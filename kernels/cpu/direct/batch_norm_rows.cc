#include "kernels/cpu/direct/batch_norm_rows.h"

#include <algorithm>

#include "kernels/cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct/batch_norm_rows.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h:
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kRowsAtOnce = 8;

// Calls visit(vector type, first channel, first element, end) for each column of a few rows.
template <typename Visitor>
HWY_INLINE void ForEachColumn(const ChannelRows& shape, const Visitor& visit) {
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  const int64_t channels = shape.channels;
  for (int64_t row = 0; row < shape.rows; row += kRowsAtOnce) {
    const int64_t end = std::min(row + kRowsAtOnce, shape.rows) * channels;
    int64_t c = 0;
    for (; c + lanes <= channels; c += lanes) visit(whole, c, row * channels + c, end);
    for (; c < channels; ++c) visit(hn::CappedTag<float, 1>(), c, row * channels + c, end);
  }
}

template <typename T, typename D>
HWY_INLINE hn::Vec<D> LoadFloats(D d, const void* from, int64_t index) {
  const auto stored = hn::LoadU(hn::Rebind<T, D>(), static_cast<const T*>(from) + index);
  if constexpr (sizeof(T) == sizeof(float)) {
    return stored;
  } else {
    return hn::PromoteTo(d, stored);
  }
}

template <typename T, typename D>
HWY_INLINE void StoreFloats(hn::Vec<D> values, D d, void* to, int64_t index) {
  if constexpr (sizeof(T) == sizeof(float)) {
    hn::StoreU(values, d, static_cast<T*>(to) + index);
  } else {
    const hn::Rebind<T, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, values), narrow, static_cast<T*>(to) + index);
  }
}

template <typename D>
HWY_INLINE void AddToDoubles(hn::Vec<D> terms, D d, double* totals) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    *totals += hn::GetLane(terms);
  } else {
    const hn::Repartition<double, D> wide;
    double* upper = totals + hn::Lanes(d) / 2;
    hn::StoreU(hn::LoadU(wide, totals) + hn::PromoteLowerTo(wide, terms), wide, totals);
    hn::StoreU(hn::LoadU(wide, upper) + hn::PromoteUpperTo(wide, terms), wide, upper);
  }
}

template <typename T, bool kBackward>
void AddSumsOf(const ChannelRows shape, const float* centre, double* sums) {
  ForEachColumn(shape, [=](auto d, int64_t c, int64_t first, int64_t end) HWY_ATTR {
    const auto middle = hn::LoadU(d, centre + c);
    auto sum = hn::Zero(d);
    auto product = hn::Zero(d);
    for (int64_t i = first; i < end; i += shape.channels) {
      const auto u = LoadFloats<T>(d, shape.x, i) - middle;
      const auto v = kBackward ? LoadFloats<T>(d, shape.dy, i) : u;
      sum += v;
      product = hn::MulAdd(u, v, product);
    }
    AddToDoubles(sum, d, sums + c);
    AddToDoubles(product, d, sums + shape.channels + c);
  });
}

template <typename T, bool kBackward>
void ApplyFactorsTo(const ChannelRows shape, const ChannelFactors factors) {
  const auto apply = [=](auto d, int64_t row, int64_t c) HWY_ATTR {
    const auto centred = LoadFloats<T>(d, shape.x, row + c) - hn::LoadU(d, factors.centre + c);
    auto result =
        hn::MulAdd(centred, hn::LoadU(d, factors.slope + c), hn::LoadU(d, factors.shift + c));
    if (kBackward)
      result = (result + LoadFloats<T>(d, shape.dy, row + c)) * hn::LoadU(d, factors.scale + c);
    StoreFloats<T>(result, d, shape.result, row + c);
  };
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  for (int64_t row = 0; row < shape.rows * shape.channels; row += shape.channels) {
    int64_t c = 0;
    for (; c + lanes <= shape.channels; c += lanes) apply(whole, row, c);
    for (; c < shape.channels; ++c) apply(hn::CappedTag<float, 1>(), row, c);
  }
}

using Bf16 = hwy::bfloat16_t;

void AddSums(const ChannelRows& rows, const float* centre, double* sums) {
  if (rows.dy == nullptr)
    return (rows.bf16 ? AddSumsOf<Bf16, false> : AddSumsOf<float, false>)(rows, centre, sums);
  (rows.bf16 ? AddSumsOf<Bf16, true> : AddSumsOf<float, true>)(rows, centre, sums);
}

void ApplyFactors(const ChannelRows& rows, const ChannelFactors& factors) {
  if (rows.dy == nullptr)
    return (rows.bf16 ? ApplyFactorsTo<Bf16, false> : ApplyFactorsTo<float, false>)(rows, factors);
  (rows.bf16 ? ApplyFactorsTo<Bf16, true> : ApplyFactorsTo<float, true>)(rows, factors);
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(AddSums);
HWY_EXPORT(ApplyFactors);

void AddChannelSums(const ChannelRows& rows, const float* centre, double* sums) {
  HWY_DYNAMIC_DISPATCH(AddSums)(rows, centre, sums);
}

void ApplyChannelFactors(const ChannelRows& rows, const ChannelFactors& factors) {
  HWY_DYNAMIC_DISPATCH(ApplyFactors)(rows, factors);
}

}  // namespace lockstep::cpu
#endif
