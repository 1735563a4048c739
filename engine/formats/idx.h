#pragma once

#include <string>

#include "engine/formats/stored_array.h"

namespace lockstep {

// The format of MNIST, plain or compressed with gzip.
StoredArray OpenIdx(const std::string& path);

}  // namespace lockstep
