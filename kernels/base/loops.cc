#include "kernels/base/loops.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

// The axes along which the tensor has different elements, from the largest stride down.
Axes VaryingAxes(const TensorDesc& tensor) {
  Axes axes = tensor.AxisOrder();
  std::erase_if(axes,
                [&](int64_t axis) { return tensor.strides[axis] == 0 || tensor.shape[axis] <= 1; });
  return axes;
}

bool Continues(const Loop& outer, const Loop& inner) {
  return std::equal(outer.strides.begin(), outer.strides.end(), inner.strides.begin(),
                    [&](int64_t a, int64_t b) { return a == b * inner.size; });
}

}  // namespace

Axes LeadingAxisOrder(const std::vector<TensorDesc>& inputs, int rank) {
  Axes leading;
  int64_t most_bytes = 0;
  for (const TensorDesc& input : inputs) {
    Axes axes = VaryingAxes(input);
    int64_t bytes = SizeOf(input.dtype);
    for (int64_t axis : axes) bytes *= input.shape[axis];
    if (bytes > most_bytes) {
      most_bytes = bytes;
      leading = std::move(axes);
    }
  }
  Axes order(rank);
  auto next = leading.begin();
  for (int axis = 0; axis < rank; ++axis) {
    order[axis] = std::count(leading.begin(), leading.end(), axis) > 0 ? *next++ : axis;
  }
  return order;
}

std::vector<Loop> NestLoops(const std::vector<TensorDesc>& operands, const Axes& order) {
  const Loop once = {1, Strides(operands.size())};
  if (operands[0].elements() == 0) return {once, {0, once.strides}};
  std::vector<Loop> loops;
  for (int64_t axis : order) {
    Loop loop = {operands[0].shape[axis]};
    if (loop.size == 1) continue;
    for (const TensorDesc& operand : operands) loop.strides.push_back(operand.strides[axis]);
    if (!loops.empty() && Continues(loops.back(), loop)) {
      loop.size *= loops.back().size;
      loops.pop_back();
    }
    loops.push_back(std::move(loop));
  }
  while (loops.size() < 2) loops.insert(loops.begin(), once);
  return loops;
}

}  // namespace lockstep
