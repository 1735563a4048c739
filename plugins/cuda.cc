// The one entry of liblockstep_cuda.so.
#include <string_view>

#include "comm/nccl/transport.h"
#include "kernels/cuda/cuda_device.h"
#include "kernels/plugin.h"

namespace lockstep {
namespace {

const void* FindCudaTable(const char* name) {
  static constexpr DeviceKind kDevice = {cuda::InspectGpus, cuda::OpenGpu};
  static constexpr TransportPlugin kTransport = {
      [](const GroupOptions& options, Store& store, Device* device) {
        return ConnectNccl(options, store, *device);
      },
      NcclVersion};
  if (std::string_view(name) == "cuda") return &kDevice;
  return std::string_view(name) == "nccl" ? &kTransport : nullptr;
}

}  // namespace

extern "C" const Plugin* LockstepPlugin() {
  static const Plugin kPlugin = {BuildId(), FindCudaTable};
  return &kPlugin;
}

}  // namespace lockstep
