#include "kernels/mps/loader.h"

#include "kernels/base/error.h"
#include "kernels/plugins.h"

namespace lockstep {
namespace {

const DeviceKind& MpsPlugin() { return FindInPlugin<DeviceKind>("mps", "mps"); }

}  // namespace

DeviceInventory InspectMps() {
  if (!HasPlugin("mps"))
    return {.why_none = "it needs an Apple GPU, and a build made on macOS 15 or later"};
  try {
    return MpsPlugin().inspect();
  } catch (const Error& error) {
    return {.why_none = error.what(), .broken = true};
  }
}

std::unique_ptr<Device> OpenMps(const DeviceOptions& options) {
  const DeviceInventory found = InspectMps();
  if (found.devices.empty()) throw BadInput("mps cannot be used: ", found.why_none);
  if (options.index != 0) throw BadInput("there is no mps:", options.index, ": a Mac has one GPU");
  return MpsPlugin().open(options);
}

}  // namespace lockstep
