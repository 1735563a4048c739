#pragma once

#include <vector>

#include "engine/formats/stored_array.h"

namespace lockstep {

// An array's values in row-major order, from element `first` on.
inline std::vector<double> ValuesOf(const StoredArray& array, int64_t first = 0) {
  std::vector<double> values(NumElements(array.shape) - first);
  std::vector<std::byte> scratch;
  Decode(array.encoding, array.Elements(first, std::ssize(values), scratch), values);
  return values;
}

}  // namespace lockstep
