#include "kernels/base/os/local_names.h"

namespace lockstep {

// Not $TMPDIR: it may differ between two workers, and on macOS it fills half of sun_path.
std::string LocalSocketPath(const std::string& name) { return LocalNameSpace() + "/" + name; }

std::string LocalNameSpace() { return "/tmp"; }

}  // namespace lockstep
