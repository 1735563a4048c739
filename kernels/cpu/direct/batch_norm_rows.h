#pragma once

#include <cstdint>

// Batch norm's inner loops, on one thread.
namespace lockstep::cpu {

// Packed [rows, channels] matrices of one type.
struct ChannelRows {
  int64_t rows = 0;
  int64_t channels = 0;
  bool bf16 = false;
  const void* x = nullptr;
  const void* dy = nullptr;  // Null in the forward pass.
  void* result = nullptr;
};

// With u = x - centre and v = dy, or else u: adds Σv to `sums`, and Σuv to the doubles after those.
void AddChannelSums(const ChannelRows& rows, const float* centre, double* sums);

// Each has a float for each channel.
struct ChannelFactors {
  const float* centre;
  const float* slope;
  const float* shift;
  const float* scale;
};
// Forward: (x - centre) · slope + shift. Backward: (that + dy) · scale.
void ApplyChannelFactors(const ChannelRows& rows, const ChannelFactors& factors);

}  // namespace lockstep::cpu
