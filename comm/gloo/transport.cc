#include "comm/gloo/transport.h"

#include "absl/strings/str_cat.h"
#include "comm/gloo/mesh.h"
#include "gloo/config.h"

namespace lockstep {

std::string CheckGloo() {
  return absl::StrCat(GLOO_VERSION_MAJOR, ".", GLOO_VERSION_MINOR, ".", GLOO_VERSION_PATCH);
}

std::unique_ptr<Mesh> MakeGlooMesh(const GroupOptions& options, Store& store) {
  return std::make_unique<GlooMesh>(options, store);
}

}  // namespace lockstep
