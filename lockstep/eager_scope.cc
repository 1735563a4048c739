#include "lockstep/eager_scope.h"

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/tensor/kernel_cache.h"
#include "kernels/base/error.h"
#include "kernels/devices.h"

namespace lockstep {
namespace {

constexpr int kNoGpu = -1;

int GpuNamed(std::string_view name) {
  if (name == "cpu") return kNoGpu;
  if (name == "cuda") return 0;
  int index = 0;
  if (std::string_view rest = name;
      absl::ConsumePrefix(&rest, "cuda:") && absl::SimpleAtoi(rest, &index) && index >= 0) {
    return index;
  }
  throw BadInput("unknown device \"", name, R"(". Use "cpu", "cuda" or "cuda:N")");
}

std::unique_lock<std::recursive_mutex> TakeTurn(std::recursive_mutex& turn) {
  std::unique_lock lock(turn, std::try_to_lock);
  if (!lock) throw BadInput("another thread has an EagerScope on this device");
  return lock;
}

}  // namespace

struct EagerScope::Opened {
  explicit Opened(int gpu)
      : device(gpu == kNoGpu ? OpenDevice("cpu") : OpenDevice("cuda", {.index = gpu})),
        kernels(*device) {}

  std::unique_ptr<Device> device;
  eager::KernelCache kernels;
  std::recursive_mutex turn;
};

// Devices stay open for good, since any tensor may still lie on one.
EagerScope::Opened& EagerScope::Open(std::string_view device) {
  static std::mutex mutex;
  static auto& open = *new std::map<int, Opened>();
  const int gpu = GpuNamed(device);
  const std::scoped_lock lock(mutex);
  return open.try_emplace(gpu, gpu).first->second;
}

EagerScope::EagerScope(std::string_view device, uint32_t seed) : EagerScope(Open(device), seed) {}

EagerScope::EagerScope(Opened& opened, uint32_t seed)
    : turn_(TakeTurn(opened.turn)),
      device_(*opened.device),
      // Step 0 is the one whose draws initialize a model.
      random_(Tensor(RandomScope::KeyType(), {static_cast<double>(seed), 1, 0})) {}

}  // namespace lockstep
