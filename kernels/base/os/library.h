#pragma once

#include <string>

namespace lockstep {

// A shared library, which stays loaded until the process ends.
class SharedLibrary {
 public:
  // A name without a slash is looked for where the system looks. Throws kFailed, with the loader's
  // own words, which name whatever is missing.
  explicit SharedLibrary(const std::string& name);

  // Null if there is no such function.
  template <typename Function>
  Function* Find(const std::string& name) const {
    return reinterpret_cast<Function*>(AddressOf(name));
  }

 private:
  void* AddressOf(const std::string& name) const;

  void* handle_;
};

}  // namespace lockstep
