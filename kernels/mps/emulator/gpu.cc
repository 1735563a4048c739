// The device and its memory.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "kernels/mps/emulator/emulator.h"
#include "kernels/mps/emulator/objects.h"

namespace lockstep::mps::emulator {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<uint64_t, const Memory*> by_address;
  std::set<int64_t> serials;
};

Registry& Memories() {
  static auto* const registry = new Registry();
  return *registry;
}

std::string_view Setting(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? "" : text;
}

int64_t Setting(const char* variable, int64_t fallback) {
  return Setting(variable).empty() ? fallback : std::stoll(std::string(Setting(variable)));
}

class EmulatedGpu final : public api::Gpu {
 public:
  api::GpuFacts facts() const override {
    const std::string name(Setting("EMULATED_METAL"));
    return {name.empty() ? "Emulated Apple GPU" : name,
            "emulated",
            1,
            name.empty(),
            bytes_,
            bytes_ / 4 * 3};
  }
  std::unique_ptr<api::Memory> NewMemory(int64_t bytes) override {
    if (bytes <= 0 || bytes > facts().largest_buffer_bytes) return nullptr;
    return std::make_unique<Memory>(bytes);
  }
  std::unique_ptr<api::Library> Compile(const std::string& source) override {
    return CompileLibrary(source);
  }
  std::unique_ptr<api::Graph> NewGraph(const api::GraphSpec& spec) override {
    ++Count().graphs;
    auto graph = std::make_unique<Graph>();
    graph->spec = spec;
    return graph;
  }
  std::unique_ptr<api::Commands> NewCommands() override { return emulator::NewCommands(schedule_); }

 private:
  int64_t bytes_ = Setting("EMULATED_GPU_BYTES", int64_t{16} << 30);
  std::shared_ptr<Schedule> schedule_ = NewSchedule(Setting("EMULATED_METAL_FAILURE", 0));
};

}  // namespace

Counters& Count() {
  static Counters counters;
  return counters;
}

Memory::Memory(int64_t bytes)
    : data_(AllocateHostMemory(bytes, 256)), bytes_(bytes), serial_(++Count().buffers) {
  const std::lock_guard lock(Memories().mutex);
  Memories().by_address[gpu_address()] = this;
  Memories().serials.insert(serial_);
}

Memory::~Memory() {
  const std::lock_guard lock(Memories().mutex);
  Memories().by_address.erase(gpu_address());
  Memories().serials.erase(serial_);
}

uint64_t Memory::gpu_address() const { return std::bit_cast<uint64_t>(data_.get()); }

bool Memory::IsAlive(int64_t serial) {
  const std::lock_guard lock(Memories().mutex);
  return Memories().serials.contains(serial);
}

const Memory* Memory::At(uint64_t address) {
  const std::lock_guard lock(Memories().mutex);
  auto after = Memories().by_address.upper_bound(address);
  if (after == Memories().by_address.begin()) return nullptr;
  const auto& [start, memory] = *--after;
  return address - start < static_cast<uint64_t>(memory->bytes()) ? memory : nullptr;
}

}  // namespace lockstep::mps::emulator

std::unique_ptr<lockstep::mps::api::Gpu> lockstep::mps::api::OpenSystemGpu() {
  if (emulator::Setting("EMULATED_METAL") == "none") return nullptr;
  return std::make_unique<emulator::EmulatedGpu>();
}
