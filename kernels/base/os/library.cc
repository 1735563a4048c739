#include "kernels/base/os/library.h"

#include <dlfcn.h>

#include "kernels/base/error.h"

namespace lockstep {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw Failure(dlerror());
}

void* SharedLibrary::AddressOf(const std::string& name) const {
  return dlsym(handle_, name.c_str());
}

}  // namespace lockstep
