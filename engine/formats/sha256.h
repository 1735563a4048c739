#pragma once

#include <string>
#include <string_view>

namespace lockstep {

// Both in hexadecimal. The second throws kBadInput if the file cannot be read.
std::string Sha256(std::string_view bytes);
std::string Sha256OfFile(const std::string& path);

}  // namespace lockstep
