#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/shape.h"

// Builds the contents of data files for tests. Write them with ReplaceFile or WriteTestFile.
namespace lockstep {

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// An idx file. `data` is big-endian, and the default type is uint8.
std::string IdxFile(const Shape& shape, std::string_view data, uint8_t type = 0x08);

// An npy file. `descr` is NumPy's name for the type, such as "<f4", "<i8" or "|u1".
std::string NpyFile(std::string_view descr, const Shape& shape, std::string_view data,
                    bool fortran_order = false);

std::string Gzip(std::string_view contents);

}  // namespace lockstep
