#include <sys/stat.h>

#include "kernels/base/os/local_names.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {

// A name that starts with a zero byte is the network namespace's, and lasts only as its socket
// does.
std::string LocalSocketPath(const std::string& name) { return '\0' + name; }

std::string LocalNameSpace() {
  struct stat network = {};
  if (stat("/proc/thread-self/ns/net", &network) != 0)
    throw SystemFailure("cannot tell this process's network namespace");
  return std::to_string(network.st_ino);
}

}  // namespace lockstep
