#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/kernel_spec.h"

namespace lockstep::cpu {

// How a window slides along one axis of an image.
struct WindowAxis {
  int64_t in = 0;
  int64_t out = 0;
  int64_t size = 0;
  int64_t stride = 0;
  int64_t padding = 0;

  // Of the window at output `o`: where it starts, perhaps in the padding, and the part inside.
  int64_t Start(int64_t o) const { return o * stride - padding; }
  int64_t Begin(int64_t o) const { return std::max<int64_t>(Start(o), 0); }
  int64_t End(int64_t o) const { return std::min(Start(o) + size, in); }
};

// Channels-last images x, and the images y that a sliding window makes of them.
struct WindowedImages {
  WindowedImages(const kernel::Window& window, const std::array<int64_t, 2>& size, const Shape& x,
                 const Shape& y)
      : count(x[0]),
        channels(x[1]),
        out_channels(y[1]),
        rows{x[2], y[2], size[0], window.stride[0], window.padding[0]},
        columns{x[3], y[3], size[1], window.stride[1], window.padding[1]} {}

  int64_t in_row() const { return columns.in * channels; }
  int64_t in_image() const { return rows.in * in_row(); }
  int64_t out_row() const { return columns.out * out_channels; }

  int64_t count;
  int64_t channels;
  int64_t out_channels;
  WindowAxis rows;
  WindowAxis columns;
};

}  // namespace lockstep::cpu
