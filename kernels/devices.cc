#include "kernels/devices.h"

#include "absl/strings/numbers.h"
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

DeviceInventory FindGpus(std::string_view wanted) {
  if (wanted == "cpu") return {};
  if (wanted != "auto") return InspectDevices(wanted);
  DeviceInventory cuda = InspectDevices("cuda");
  if (!cuda.devices.empty()) return cuda;
  DeviceInventory mps = InspectDevices("mps");
  return !mps.devices.empty() || (mps.broken && !cuda.broken) ? mps : cuda;
}

std::string_view CaveatOf(std::string_view kind) {
  if (kind != "mps") return "";
  return "mps is experimental: it was tested on an emulated GPU, and has not run on a Mac";
}

bool UsesHostMemory(std::string_view kind) { return kind != "cuda"; }

DeviceName ParseDeviceName(std::string_view name) {
  const size_t colon = name.find(':');
  DeviceName parsed = {std::string(name.substr(0, colon))};
  const bool has_valid_index =
      colon == std::string_view::npos ||
      (absl::SimpleAtoi(name.substr(colon + 1), &parsed.index) && parsed.index >= 0);
  if (name == "cpu" || ((parsed.kind == "cuda" || parsed.kind == "mps") && has_valid_index))
    return parsed;
  throw BadInput("unknown device \"", name, R"(". Use "cpu", "cuda", "cuda:N" or "mps")");
}

std::unique_ptr<Device> OpenDevice(std::string_view kind, const DeviceOptions& options) {
  return FindKind(kind).open(options);
}

}  // namespace lockstep
