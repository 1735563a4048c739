#include "kernels/devices.h"

#include "kernels/base/error.h"
#include "kernels/base/os/cpus.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/reference/reference_device.h"

namespace lockstep {

std::unique_ptr<Device> OpenDevice(std::string_view name, const DeviceOptions& options) {
  if (name == "cpu") return MakeCpuDevice(options.threads == 0 ? UsableCpus() : options.threads);
  if (name == "reference") return MakeReferenceDevice();
  throw BadInput("unknown device \"", name, "\". Use \"cpu\" or \"reference\"");
}

}  // namespace lockstep
