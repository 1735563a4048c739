#include "comm/gloo/transport.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

Error GlooIsAbsent() {
  return BadInput(
      "workers that share no memory need Gloo, which was not found when Lockstep was built. "
      "On Linux, install it (libgloo-dev on Debian) and build again. Or keep the job on one host "
      "with cluster.backend=auto");
}

}  // namespace

std::string CheckGloo() { throw GlooIsAbsent(); }

std::unique_ptr<Mesh> MakeGlooMesh(const GroupOptions& /*options*/, Store& /*store*/) {
  throw GlooIsAbsent();
}

}  // namespace lockstep
