#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/device.h"

namespace lockstep::kernel_testing {

// Adds a vector to a running total, for tests of the order in which a device works.
class Accumulator {
 public:
  Accumulator(std::unique_ptr<Device> opened, int64_t size)
      : device(std::move(opened)), size_(size) {
    const TensorDesc vector = TensorDesc::RowMajor(DType::kF32, {size});
    add_ = device->Prepare(
        {kernel::Elementwise{ParseExpr("input.f32 0; input.f32 1; add.f32 0 1; return 2")},
         {vector, vector},
         {vector},
         kBufferAlignment});
    device->Write(total(), std::as_bytes(std::span<const float>(std::vector<float>(size))));
  }

  void Write(float value) const {
    const std::vector<float> values(size_, value);
    device->Write(term_->buffer(), std::as_bytes(std::span(values)));
  }
  void Add() const {
    add_->Enqueue(device->stream(), {std::array{total(), term_->buffer()}, std::array{total()}});
  }
  std::vector<float> Total() const {
    std::vector<float> values(size_);
    device->Read(total(), std::as_writable_bytes(std::span(values)));
    return values;
  }
  Buffer total() const { return total_->buffer(); }

  const std::unique_ptr<Device> device;

 private:
  int64_t size_;
  std::unique_ptr<Allocation> term_ = device->Allocate(4 * size_);
  std::unique_ptr<Allocation> total_ = device->Allocate(4 * size_);
  std::unique_ptr<Kernel> add_;
};

}  // namespace lockstep::kernel_testing
