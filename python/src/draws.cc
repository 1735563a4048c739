#include "python/src/draws.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/trace.h"
#include "kernels/base/philox.h"
#include "kernels/host_device.h"
#include "nanobind/nanobind.h"

namespace lockstep::python {
namespace {

// The seed, and in place of a job's step the number of calls since it was set.
std::array<int64_t, 3> next_key = {};

// In one pass on the host, so that every device gets the same values. `transform` turns two uniform
// values into two results.
template <typename Transform>
Tensor DrawOnHost(const Shape& shape, const Transform& transform) {
  constexpr int64_t kBriefElements = 1 << 10;
  Device& device = DeviceScope::Current();
  Tensor result = eager::Allocate(device, TensorDesc::RowMajor(DType::kF32, shape));
  const int64_t count = result.elements();
  std::vector<float> staged(device.is_host() ? 0 : count);
  float* const values =
      device.is_host() ? HostAddress<float>(result.impl().buffer()) : staged.data();
  const int64_t seed = next_key[0];
  const int64_t call = next_key[1]++;
  {
    std::optional<nanobind::gil_scoped_release> released;
    if (count > kBriefElements) released.emplace();
    for (int64_t first = 0; first < count; first += 4) {
      const auto bits =
          Philox(seed, first / 4, static_cast<uint32_t>(call), static_cast<uint32_t>(call >> 32));
      const auto [a, b] = transform(UnitFloat(bits[0]), UnitFloat(bits[1]));
      const auto [c, d] = transform(UnitFloat(bits[2]), UnitFloat(bits[3]));
      std::copy_n(std::array{a, b, c, d}.begin(), std::min<int64_t>(4, count - first),
                  values + first);
    }
  }
  if (!device.is_host()) device.Write(result.impl().buffer(), std::as_bytes(std::span(staged)));
  return result;
}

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

Tensor Draws::Uniform(const Shape& shape) {
  if (Trace::Current() != nullptr) return RandomScope::Uniform(shape);
  return DrawOnHost(shape, [](float a, float b) { return std::pair(a, b); });
}

// Box and Muller's transform.
Tensor Draws::Normal(const Shape& shape) {
  if (Trace::Current() != nullptr) return StandardNormal(shape);
  return DrawOnHost(shape, [](float a, float b) {
    const float radius = std::sqrt(-2 * std::log(1 - a));
    const float angle = 2 * std::numbers::pi_v<float> * b;
    return std::pair(radius * std::cos(angle), radius * std::sin(angle));
  });
}

void Draws::Seed(int64_t seed) { next_key = {seed, 0, 0}; }

}  // namespace lockstep::python
