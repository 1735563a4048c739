#pragma once

#include <cstdint>

namespace lockstep {

struct LearningRateSchedule {
  enum class Decay : uint8_t { kConstant, kCosine, kLinear };

  double peak = 1e-3;
  int64_t warmup = 0;  // Step s <= warmup uses peak · s / warmup.
  Decay decay = Decay::kConstant;
  double final_rate = 0;
  int64_t final_step = 0;  // The first step at final_rate.

  // Steps count from 1.
  double At(int64_t step) const;
};

}  // namespace lockstep
