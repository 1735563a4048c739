#pragma once

#include <cstdint>

// The parts of batch norm that sum over the batch. oneDNN keeps one running f32 sum for each
// channel, which loses several digits over a batch of images; these sum in f64.
namespace lockstep::cpu {

// A packed [rows, channels] matrix that is not empty, and how to work on it.
struct ChannelRows {
  int64_t rows = 0;
  int64_t channels = 0;
  int threads = 1;

  int64_t scratch_bytes() const;
};

void BatchMoments(const ChannelRows& shape, const float* x, float* mean, float* variance,
                  void* scratch);

struct BatchNormGradOperands {
  const float* dy;
  const float* x;
  const float* weight;
  const float* mean;
  const float* variance;
  float* dx;
  float* dweight;
  float* dbias;
};

void BatchNormGrad(const ChannelRows& shape, double epsilon, const BatchNormGradOperands& operands,
                   void* scratch);

}  // namespace lockstep::cpu
