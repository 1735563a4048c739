#include "comm/gloo/transport.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

Error GlooIsAbsent() {
  return BadInput(
      "several workers need Gloo, which was not found when Lockstep was built. Install it "
      "(libgloo-dev on Debian) and build again, or set cluster.workers=1");
}

}  // namespace

std::string CheckGloo() { throw GlooIsAbsent(); }

std::unique_ptr<Communicator> ConnectGloo(const GroupOptions& /*options*/, Store& /*store*/) {
  throw GlooIsAbsent();
}

}  // namespace lockstep
