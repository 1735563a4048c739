#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kernels/base/file/mapped_file.h"

namespace lockstep {

inline constexpr int64_t kMaxInflatedBytes = int64_t{4} << 30;

// A file's contents: inflated if it starts as gzip does, whatever its name, and otherwise mapped.
// Every member's checksum is verified.
SharedBytes MapOrInflateFile(const std::string& path);

std::string Deflate(std::string_view bytes);
// `path` names the data in errors.
SharedBytes Inflate(std::string_view gzip, const std::string& path);

}  // namespace lockstep
