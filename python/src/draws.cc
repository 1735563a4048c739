#include "python/src/draws.h"

#include <array>

#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/trace.h"

namespace lockstep::python {
namespace {

// The seed, and in place of a job's step the number of calls since it was set.
std::array<int64_t, 3> next_key = {};

}  // namespace

Draws::Draws() {
  if (Trace::Current() != nullptr) return;
  const std::array<int64_t, 3> numbers = next_key;
  ++next_key[1];
  Device& device = DeviceScope::Current();
  const TensorType type = RandomScope::KeyType();
  const Tensor key = eager::Allocate(device, TensorDesc::RowMajor(type.dtype, type.shape));
  device.Write(key.impl().buffer(), std::as_bytes(std::span(numbers)));
  scope_.emplace(key);
}

void Draws::Seed(int64_t seed) { next_key = {seed, 0, 0}; }

}  // namespace lockstep::python
