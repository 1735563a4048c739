#include "kernels/reference/view.h"

#include <cstring>
#include <numeric>
#include <utility>

namespace lockstep::reference {
namespace {

int64_t OffsetOf(std::span<const int64_t> index, const Strides& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

}  // namespace

void ForEachIndex(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.size(), 0);
  for (int64_t left = NumElements(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis > 0; --axis) {
      if (++index[axis - 1] < shape[axis - 1]) break;
      index[axis - 1] = 0;
    }
  }
}

Element& Element::operator=(double value) {
  StoreElement(dtype_, address_, 0, value);
  return *this;
}

void Element::CopyBitsFrom(const Element& other) {
  std::memcpy(address_, other.address_, SizeOf(dtype_));
}

View::View(TensorDesc desc, std::byte* data) : desc_(std::move(desc)), data_(data) {}

Element View::operator[](std::span<const int64_t> index) const {
  return {desc_.dtype, data_ + OffsetOf(index, desc_.strides) * SizeOf(desc_.dtype)};
}

Totals::Totals(const Shape& shape, double start)
    : strides_(RowMajorStrides(shape)), values_(NumElements(shape), start) {}

double& Totals::operator[](std::span<const int64_t> index) {
  return values_[OffsetOf(index, strides_)];
}

void Totals::StoreTo(const View& view) {
  ForEachIndex(view.shape(), [&](const Index& i) { view[i] = (*this)[i]; });
}

}  // namespace lockstep::reference
