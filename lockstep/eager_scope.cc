#include "lockstep/eager_scope.h"

#include <map>

#include "engine/tensor/kernel_cache.h"
#include "kernels/base/error.h"
#include "kernels/devices.h"

namespace lockstep {
namespace {

std::unique_lock<std::recursive_mutex> TakeTurn(std::recursive_mutex& turn) {
  std::unique_lock lock(turn, std::try_to_lock);
  if (!lock) throw BadInput("another thread has an EagerScope on this device");
  return lock;
}

}  // namespace

struct EagerScope::Opened {
  explicit Opened(const DeviceName& name)
      : device(OpenDevice(name.kind, {.index = name.index})), kernels(*device) {}

  std::unique_ptr<Device> device;
  eager::KernelCache kernels;
  std::recursive_mutex turn;
};

// Devices stay open for good, since any tensor may still lie on one.
EagerScope::Opened& EagerScope::Open(std::string_view device) {
  static std::mutex mutex;
  static auto& open = *new std::map<DeviceName, Opened>();
  const DeviceName name = ParseDeviceName(device);
  const std::scoped_lock lock(mutex);
  return open.try_emplace(name, name).first->second;
}

EagerScope::EagerScope(std::string_view device, uint32_t seed) : EagerScope(Open(device), seed) {}

EagerScope::EagerScope(Opened& opened, uint32_t seed)
    : turn_(TakeTurn(opened.turn)),
      device_(*opened.device),
      // Step 0 is the one whose draws initialize a model.
      random_(Tensor(RandomScope::KeyType(), {static_cast<double>(seed), 1, 0})) {}

}  // namespace lockstep
