#pragma once

#include <cstdint>
#include <vector>

#include "engine/ops/ops.h"

// Windows that slide over [batch, channels, ...], with one to three more axes. Each is the devices'
// two-dimensional kernel where that can do it, and is otherwise built around it.
namespace lockstep {

// Each list has a number for each of those axes, or is empty for its default.
struct Sliding {
  std::vector<int64_t> stride;
  std::vector<int64_t> dilation;
  std::vector<int64_t> before;  // Padding.
  std::vector<int64_t> after;
};

// The weight is [out, in / groups, ...]. The bias may be undefined.
Tensor Convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sliding& sliding,
                int64_t groups = 1);
// The weight is [in, out / groups, ...]. Padding cuts the result; a negative one extends it.
Tensor ConvolveTransposed(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const Sliding& sliding, int64_t groups = 1);

struct Pooling {
  kernel::PoolMode mode = kernel::PoolMode::kMax;
  Shape size;
  Sliding sliding;
  bool rounds_up = false;      // A last window may reach past the padding.
  bool counts_padding = true;  // In an average.
};
Tensor PoolWindows(const Tensor& x, const Pooling& pooling);

}  // namespace lockstep
