// The one entry of liblockstep_mpi.so.
#include <string_view>

#include "comm/mpi/transport.h"
#include "comm/mpi/world.h"
#include "comm/transport_plugin.h"
#include "kernels/plugin.h"

namespace lockstep {
namespace {

const void* FindMpiTable(const char* name) {
  static constexpr TransportPlugin kTransport = {
      [](const GroupOptions& options, Store& store, Device*) { return ConnectMpi(options, store); },
      MpiVersion, MpiWorld::Finish};
  return std::string_view(name) == "mpi" ? &kTransport : nullptr;
}

}  // namespace

extern "C" const Plugin* LockstepPlugin() {
  static const Plugin kPlugin = {BuildId(), FindMpiTable};
  return &kPlugin;
}

}  // namespace lockstep
