#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep::reference {

using Index = std::vector<int64_t>;

// Visits every index of `shape` in row-major order.
void ForEachIndex(const Shape& shape, const std::function<void(const Index&)>& visit);

// One element of any type, which reads and is assigned as a double.
class Element {
 public:
  Element(DType dtype, std::byte* address) : dtype_(dtype), address_(address) {}
  Element(const Element&) = delete;
  Element& operator=(const Element&) = delete;

  operator double() const { return LoadElement(dtype_, address_, 0); }
  Element& operator=(double value);
  void CopyBitsFrom(const Element& other);

 private:
  DType dtype_;
  std::byte* address_;
};

// A tensor in someone else's memory.
class View {
 public:
  View(TensorDesc desc, std::byte* data);

  DType dtype() const { return desc_.dtype; }
  const Shape& shape() const { return desc_.shape; }
  int64_t size(size_t axis) const { return desc_.shape[axis]; }

  Element operator[](std::span<const int64_t> index) const;
  template <typename... Coordinates>
  Element operator()(Coordinates... index) const {
    return (*this)[std::array<int64_t, sizeof...(index)>{index...}];
  }

 private:
  TensorDesc desc_;
  std::byte* data_;
};

using Views = std::vector<View>;

// Doubles to accumulate in, so that a sum is rounded only once.
class Totals {
 public:
  explicit Totals(const Shape& shape, double start = 0);

  double& operator[](std::span<const int64_t> index);
  template <typename... Coordinates>
  double& operator()(Coordinates... index) {
    return (*this)[std::array<int64_t, sizeof...(index)>{index...}];
  }
  void StoreTo(const View& view);

 private:
  Strides strides_;
  std::vector<double> values_;
};

}  // namespace lockstep::reference
