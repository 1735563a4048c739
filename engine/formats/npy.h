#pragma once

#include <string>
#include <string_view>

#include "engine/formats/stored_array.h"

namespace lockstep {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// What numpy.save writes, in versions 1 to 3, for arrays of real numbers or booleans.
StoredArray OpenNpy(const std::string& path);

}  // namespace lockstep
