#pragma once

#include "engine/runtime/steps.h"

namespace lockstep {

// Removes each concatenation whose pieces can be made where they would be copied to. That needs
// kernels that write any layout, and pieces that nothing else reads.
StepList JoinInPlace(StepList list);

}  // namespace lockstep
