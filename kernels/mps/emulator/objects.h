#pragma once

#include <memory>
#include <string>

#include "kernels/base/host_memory.h"
#include "kernels/gpu/emulator/machine.h"
#include "kernels/mps/metal/api.h"

// What the emulator's own files share.
namespace lockstep::mps::emulator {

class Memory final : public api::Memory {
 public:
  explicit Memory(int64_t bytes);
  ~Memory() override;

  std::byte* contents() const override { return static_cast<std::byte*>(data_.get()); }
  uint64_t gpu_address() const override;
  int64_t bytes() const { return bytes_; }

  // Never the same for two, unlike an address.
  int64_t serial() const { return serial_; }
  static bool IsAlive(int64_t serial);
  // The one that the address lies in, or null.
  static const Memory* At(uint64_t address);

 private:
  HostMemory data_;
  int64_t bytes_;
  int64_t serial_;
};

struct Pipeline final : api::Pipeline {
  unsigned simd_width() const override { return 32; }

  gpu::emulator::Module module;
  gpu::emulator::HostKernel kernel;
};

struct Graph final : api::Graph {
  api::GraphSpec spec;
};

std::unique_ptr<api::Library> CompileLibrary(std::string source);

// Returns the rule that is broken, or "".
std::string CheckGraph(const api::GraphSpec& spec, const std::array<api::Place, 3>& operands);
void RunGraph(const api::GraphSpec& spec, const std::array<api::Place, 3>& operands);

// The command buffers of one queue.
struct Schedule;
std::shared_ptr<Schedule> NewSchedule(int64_t failing_buffer);
std::unique_ptr<api::Commands> NewCommands(std::shared_ptr<Schedule> schedule);

}  // namespace lockstep::mps::emulator
