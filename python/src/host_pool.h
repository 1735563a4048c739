#pragma once

#include <cstdint>
#include <memory>

#include "kernels/device.h"

namespace lockstep::python {

// Memory of a host device for eager ops, which allocate far more often than a job does. A small
// block is one plain allocation, and a large one is kept for reuse when it is freed, since fresh
// pages cost more than most ops. The GIL guards the pool, so it must be held to free a block.
std::unique_ptr<Allocation> AllocatePooled(Device& host, int64_t bytes);

}  // namespace lockstep::python
