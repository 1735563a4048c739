// The one entry of liblockstep_mps.so.
#include <string_view>

#include "kernels/mps/mps_device.h"
#include "kernels/plugin.h"

namespace lockstep {
namespace {

const void* FindMpsTable(const char* name) {
  static constexpr DeviceKind kDevice = {mps::InspectGpus, mps::OpenGpu};
  return std::string_view(name) == "mps" ? &kDevice : nullptr;
}

}  // namespace

extern "C" const Plugin* LockstepPlugin() {
  static const Plugin kPlugin = {BuildId(), FindMpsTable};
  return &kPlugin;
}

}  // namespace lockstep
