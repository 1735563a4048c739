#include "engine/optim/schedule.h"

#include <cmath>
#include <numbers>

namespace lockstep {

double LearningRateSchedule::At(int64_t step) const {
  if (step <= warmup) return peak * static_cast<double>(step) / static_cast<double>(warmup);
  if (decay == Decay::kConstant) return peak;
  if (step >= final_step) return final_rate;
  const double done = static_cast<double>(step - warmup) / static_cast<double>(final_step - warmup);
  const double left =
      decay == Decay::kLinear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2;
  return final_rate + (peak - final_rate) * left;
}

}  // namespace lockstep
