#pragma once

#include <cstdint>

#include "comm/communicator.h"
#include "kernels/device.h"
#include "proto/machine.pb.h"

// Brief timings, from which the planner predicts a step. Each grows its operands until it takes
// some milliseconds, or they would pass `most_bytes`.
namespace lockstep {

// Fills in the rates of one precision, and of the rest of the device.
void MeasureDevice(Device& device, bool bf16, int64_t most_bytes, proto::Machine& machine);

// Other work only ever slows a timing, so of two measurements each faster rate is kept.
void KeepFaster(const proto::Machine& other, proto::Machine& machine);

// Both ranks of the pair call it.
proto::Machine::Link MeasureLink(Communicator& pair, Device& device, int64_t most_bytes);

}  // namespace lockstep
