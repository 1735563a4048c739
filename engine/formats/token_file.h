#pragma once

#include <string>

#include "engine/formats/stored_array.h"

namespace lockstep {

// Both give an array of one dimension.

// An llm.c .bin file, or bare uint16 tokens as nanoGPT writes them.
StoredArray OpenTokenFile(const std::string& path);

// Any file, with each byte as a token.
StoredArray OpenByteTokens(const std::string& path);

}  // namespace lockstep
