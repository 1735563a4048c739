#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "engine/ops/random.h"
#include "engine/tensor/context.h"

namespace lockstep {

// While it lives, this thread's ops run on that device: "cpu", "cuda", "cuda:N" or "mps". `seed`
// fixes their random draws. Tensors may outlive it. Throws kBadInput if there is no such device, or
// if another thread has a scope on it: a device takes one thread at a time.
class EagerScope {
 public:
  explicit EagerScope(std::string_view device = "cpu", uint32_t seed = 0);

 private:
  struct Opened;
  static Opened& Open(std::string_view device);
  EagerScope(Opened& opened, uint32_t seed);

  std::unique_lock<std::recursive_mutex> turn_;
  DeviceScope device_;
  RandomScope random_;
};

}  // namespace lockstep
