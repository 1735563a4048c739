#include "kernels/testing/dice.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/base/philox.h"

namespace lockstep::kernel_testing {

uint64_t Dice::Bits() {
  const auto words = Philox(seed_, draws_++, 0, 0);
  return uint64_t{words[0]} << 32 | words[1];
}

int64_t Dice::Between(int64_t lowest, int64_t highest) {
  return lowest + static_cast<int64_t>(Bits() % static_cast<uint64_t>(highest - lowest + 1));
}

double Dice::Uniform(double lowest, double highest) {
  return lowest + (highest - lowest) * static_cast<double>(Bits() >> 11) * 0x1p-53;
}

DType Dice::AnyType() {
  return Among(
      {DType::kBool, DType::kU8, DType::kI32, DType::kI64, DType::kBf16, DType::kF32, DType::kF64});
}

int64_t Dice::Size(int64_t most) {
  if (OneIn(3)) return Between(1, std::min<int64_t>(most, 5));
  const int64_t size = Between(1, most);
  if (OneIn(3)) return size;
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
  return std::clamp<int64_t>(power + Among({-1, 0, 0, 1}), 1, most);
}

Axes Dice::Permutation(int64_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (int64_t i = rank - 1; i > 0; --i) std::swap(axes[i], axes[Between(0, i)]);
  return axes;
}

Shape Dice::AnyShape(int64_t rank, int64_t most) {
  Shape shape(rank, 1);
  if (rank == 0) return shape;
  const bool large = OneIn(3);
  const int64_t budget = large ? most : Between(1, std::min<int64_t>(most, 3000));
  const int64_t longest = Among({9, 70, 300});
  const Axes order = Permutation(rank);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t room = budget / NumElements(shape);
    if (i + 1 < rank) {
      shape[order[i]] = Size(std::min(room, longest));
    } else {
      shape[order[i]] = large ? Between((room + 1) / 2, room) : Size(room);
    }
  }
  if (OneIn(10)) shape[Between(0, rank - 1)] = 0;
  return shape;
}

TensorDesc Dice::Layout(DType dtype, const Shape& shape) {
  if (OneIn(3)) return TensorDesc::RowMajor(dtype, shape);
  if (shape.size() == 4 && OneIn(3)) return TensorDesc::ChannelsLast(dtype, shape);
  // A slice of a larger tensor, perhaps of every other element.
  Shape whole = shape;
  if (!shape.empty() && OneIn(2)) whole[Between(0, std::ssize(shape) - 1)] += Between(1, 3);
  Strides strides =
      OneIn(3) ? RowMajorStrides(whole) : DenseStrides(whole, Permutation(std::ssize(shape)));
  const int64_t step = OneIn(6) ? 2 : 1;
  for (int64_t& stride : strides) stride *= step;
  return {dtype, shape, strides};
}

TensorDesc Dice::InputLayout(DType dtype, const Shape& shape) {
  if (!OneIn(5)) return Layout(dtype, shape);
  Shape stored = shape;
  for (int64_t& size : stored) size = OneIn(2) ? 1 : size;
  return Layout(dtype, stored).BroadcastTo(shape);
}

}  // namespace lockstep::kernel_testing
