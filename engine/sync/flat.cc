#include "engine/sync/flat.h"

#include <algorithm>

#include "engine/ops/ops.h"
#include "kernels/base/rounding.h"

namespace lockstep {

void FlatLayout::Append(const std::string& name, const Shape& shape) {
  entries_[name] = {shape, used_};
  order_.push_back(name);
  used_ += RoundUp(NumElements(shape), unit_);
}

Tensor FlatLayout::JoinRange(const Source& source, int64_t begin, int64_t end,
                             double filler) const {
  Tensors pieces;
  int64_t joined = begin;
  const auto fill_up_to = [&](int64_t place) {
    if (place > joined) pieces.push_back(Full({DType::kF32, {place - joined}}, filler));
  };
  for (const std::string& name : order_) {
    const Entry& entry = entries_.at(name);
    const int64_t count = NumElements(entry.shape);
    const int64_t first = std::max(begin, entry.begin);
    const int64_t last = std::min(end, entry.begin + count);
    if (first >= last) continue;
    fill_up_to(first);
    const Tensor all = Reshape(source(name), {count});
    pieces.push_back(
        last - first == count ? all : Slice(all, 0, first - entry.begin, last - entry.begin));
    joined = last;
  }
  fill_up_to(end);
  return Concat(pieces, 0);
}

Tensor FlatLayout::Find(const Tensor& whole, const std::string& name) const {
  const auto& [shape, begin] = entries_.at(name);
  return Reshape(Slice(Reshape(whole, {size()}), 0, begin, begin + NumElements(shape)), shape);
}

}  // namespace lockstep
