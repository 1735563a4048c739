#pragma once

#include <cstdint>
#include <fstream>
#include <span>
#include <string>

#include "engine/runtime/state_memory.h"
#include "kernels/base/host_memory.h"
#include "kernels/device.h"

namespace lockstep {

// A rank's state from a generation that has ended, kept until a later one is told to train.
class HeldState {
 public:
  HeldState(int64_t step, StateMemory memory) : step_(step), memory_(std::move(memory)) {}

  int64_t step() const { return step_; }
  // Null once it has been moved out.
  const StateMemory* in_place() const { return memory_.allocation ? &memory_ : nullptr; }

  // Makes way for the next generation's. It leaves a GPU for the host's memory, and goes to a file
  // if it is larger than `room` there. The file has its name only for a moment.
  void MakeWay(Device& device, int64_t room, const std::string& file);
  // `device` is any that stands for the one that it lay on.
  void Read(Device& device, const std::string& name, int64_t offset, std::span<std::byte> to);

 private:
  void Spill(Device& device, const std::string& file);

  int64_t step_;
  StateMemory memory_;
  HostMemory copy_;
  std::fstream file_;
};

}  // namespace lockstep
