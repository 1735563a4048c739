#pragma once

#include <chrono>
#include <cstdint>

#include "engine/runtime/steps.h"

namespace lockstep {

// Hears how long each part of a run took. The device is waited for after each, so a GPU runs slower
// than it would.
class StepObserver {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~StepObserver() = default;

  // Both come as the work ends. A step stays where it is for as long as its executable lives.
  virtual void OnStep(const Step& step, Clock::time_point begin) = 0;
  virtual void OnHandOver(int64_t bytes, Clock::time_point begin) = 0;  // Between stages.
};

}  // namespace lockstep
