#pragma once

#include <cstdint>

namespace lockstep {

enum class Phase : uint8_t { kTrain, kEvaluate };

}  // namespace lockstep
