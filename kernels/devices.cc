#include "kernels/devices.h"

#include "kernels/base/error.h"
#include "kernels/base/os/cpus.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/loader.h"
#include "kernels/mps/loader.h"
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
  if (name == "mps") return {InspectMps, OpenMps};
  if (name == "reference") {
    return {[] { return DeviceInventory{{{"reference", "plain loops in double precision"}}}; },
            [](const DeviceOptions&) { return MakeReferenceDevice(); }};
  }
  throw BadInput("unknown device \"", name, "\". Use \"cpu\", \"cuda\", \"mps\" or \"reference\"");
}

}  // namespace

DeviceInventory InspectDevices(std::string_view kind) {
  DeviceInventory found = FindKind(kind).inspect();
  found.kind = kind;
  return found;
}

std::unique_ptr<Device> OpenDevice(std::string_view kind, const DeviceOptions& options) {
  return FindKind(kind).open(options);
}

}  // namespace lockstep
