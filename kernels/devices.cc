#include "kernels/devices.h"

#include "kernels/base/error.h"
#include "kernels/base/os/cpus.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/loader.h"
#include "kernels/reference/reference_device.h"

namespace lockstep {
namespace {

DeviceKind FindKind(std::string_view name) {
  if (name == "cpu") {
    return {InspectCpu, [](const DeviceOptions& options) {
              return MakeCpuDevice(options.threads == 0 ? UsableCpus() : options.threads);
            }};
  }
  if (name == "cuda") return {InspectCuda, OpenCuda};
  if (name == "reference") {
    return {[] { return DeviceInventory{{{"reference", "plain loops in double precision"}}}; },
            [](const DeviceOptions&) { return MakeReferenceDevice(); }};
  }
  throw BadInput("unknown device \"", name, "\". Use \"cpu\", \"cuda\" or \"reference\"");
}

}  // namespace

DeviceInventory InspectDevices(std::string_view kind) { return FindKind(kind).inspect(); }

std::unique_ptr<Device> OpenDevice(std::string_view kind, const DeviceOptions& options) {
  return FindKind(kind).open(options);
}

}  // namespace lockstep
