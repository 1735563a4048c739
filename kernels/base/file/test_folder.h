#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "kernels/base/error.h"

namespace lockstep {

// A path inside a folder that belongs to the running test, and starts empty.
std::string TestPath(const std::string& name);

// Writes a file, and its folders, at TestPath(name). Returns that path.
std::string WriteTestFile(const std::string& name, std::string_view contents);

// The message of the Error that `action` throws. Fails the test if there is none of that kind.
std::string ErrorOf(const std::function<void()>& action, ErrorKind kind = ErrorKind::kBadInput);

}  // namespace lockstep
