#pragma once

#include <cstdint>
#include <initializer_list>

#include "kernels/base/shape.h"

namespace lockstep::kernel_testing {

// Seeded choices that are the same on every platform, and that favour the awkward.
class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}

  uint64_t Bits();
  int64_t Between(int64_t lowest, int64_t highest);  // Both included.
  double Uniform(double lowest, double highest);
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  template <typename T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  DType AnyType();
  // From 1 to `most`: often tiny, or at or beside a power of two.
  int64_t Size(int64_t most);
  // With at most `most` elements. Some have none, and some nearly that many.
  Shape AnyShape(int64_t rank, int64_t most);
  // Row-major, permuted or with gaps, but with a place for each element.
  TensorDesc Layout(DType dtype, const Shape& shape);
  // The same, or repeated along some axes.
  TensorDesc InputLayout(DType dtype, const Shape& shape);

 private:
  Axes Permutation(int64_t rank);

  uint64_t seed_;
  uint64_t draws_ = 0;
};

}  // namespace lockstep::kernel_testing
