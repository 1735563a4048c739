#include "comm/gloo/transport.h"

#include "absl/strings/str_cat.h"
#include "comm/direct/communicator.h"
#include "comm/gloo/mesh.h"
#include "gloo/config.h"

namespace lockstep {

std::string CheckGloo() {
  return absl::StrCat(GLOO_VERSION_MAJOR, ".", GLOO_VERSION_MINOR, ".", GLOO_VERSION_PATCH);
}

std::unique_ptr<Communicator> ConnectGloo(const GroupOptions& options, Store& store) {
  return CommunicateOver(std::make_unique<GlooMesh>(options, store), options.deadline);
}

}  // namespace lockstep
