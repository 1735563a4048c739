#pragma once

#include <cstdint>
#include <string>

#include "kernels/base/file/mapped_file.h"

namespace lockstep {

inline constexpr int64_t kMaxInflatedBytes = int64_t{4} << 30;

// A file's contents: inflated if it starts as gzip does, whatever its name, and otherwise mapped.
// Every member's checksum is verified.
SharedBytes MapOrInflateFile(const std::string& path);

}  // namespace lockstep
