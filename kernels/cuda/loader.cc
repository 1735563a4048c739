#include "kernels/cuda/loader.h"

#include <cstdlib>

#include "kernels/base/error.h"
#include "kernels/base/os/library.h"
#include "kernels/plugins.h"

namespace lockstep {
namespace {

const DeviceKind& CudaPlugin() { return FindInPlugin<DeviceKind>("cuda", "cuda"); }

}  // namespace

// The plug-in's libraries are slow to load, so the quick ways to rule it out come first.
DeviceInventory InspectCuda() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') {
    return {.why_none =
                "CUDA_VISIBLE_DEVICES is empty, which hides every GPU. Unset it, or list some"};
  }
  try {
    const SharedLibrary driver("libcuda.so.1");
  } catch (const Error& error) {
    return {.why_none = absl::StrCat(
                "there is no NVIDIA driver (", error.what(),
                "). Install one, or in a container pass the GPUs in, as docker's --gpus all does")};
  }
  try {
    return CudaPlugin().inspect();
  } catch (const Error& error) {
    return {.why_none = error.what(), .broken = true};
  }
}

std::unique_ptr<Device> OpenCuda(const DeviceOptions& options) {
  const DeviceInventory found = InspectCuda();
  if (found.devices.empty()) throw BadInput("cuda cannot be used: ", found.why_none);
  if (options.index < 0 || options.index >= std::ssize(found.devices)) {
    throw BadInput("there is no cuda:", options.index, " among ", found.devices.size(),
                   " visible GPUs");
  }
  return CudaPlugin().open(options);
}

}  // namespace lockstep
