#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "engine/formats/encoding.h"
#include "kernels/base/shape.h"

namespace lockstep {

struct SafetensorsEntry {
  Encoding encoding = Encoding::kF32;
  Shape shape;
  int64_t begin = 0;  // In bytes, from the end of the header.
  int64_t end = 0;
};

using SafetensorsEntries = std::map<std::string, SafetensorsEntry>;

// Throws kBadInput, naming `path`, unless the tensors exactly cover the `data_bytes` that follow.
SafetensorsEntries ParseSafetensorsHeader(std::string_view json, int64_t data_bytes,
                                          const std::string& path);

// Padded so that the data starts on a multiple of eight bytes.
std::string FormatSafetensorsHeader(const SafetensorsEntries& entries);

}  // namespace lockstep
