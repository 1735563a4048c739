#pragma once

#include "engine/runtime/steps.h"
#include "kernels/device.h"

namespace lockstep {

// Moves an activation into the matrix product that feeds it, where the device gains by that. This
// comes after layouts, when the reshapes between the two are gone.
StepList FuseActivations(StepList list, const Device& device);

}  // namespace lockstep
