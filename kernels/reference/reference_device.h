#pragma once

#include <memory>

#include "kernels/device.h"

namespace lockstep {

// The oracle: every kernel as plain loops in double precision, for any strides and any type.
std::unique_ptr<Device> MakeReferenceDevice();

}  // namespace lockstep
