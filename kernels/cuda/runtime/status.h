#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>
#include <type_traits>

namespace lockstep::cuda {

// Throws kFailed unless the call succeeded. `action` completes "cannot ...".
void Check(cudaError_t status, std::string_view action);

// For a destructor, which has no one to tell but the log.
void WarnOfFailedRelease(int status);

template <auto kDestroy>
struct Destroyer {
  template <typename Handle>
  void operator()(Handle handle) const {
    if (const int status = kDestroy(handle); status != 0) WarnOfFailedRelease(status);
  }
};

// Owns a handle of any of NVIDIA's libraries, all of which return 0 for success.
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace lockstep::cuda
