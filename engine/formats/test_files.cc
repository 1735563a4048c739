#include "engine/formats/test_files.h"

#include <zlib.h>

#include "kernels/base/error.h"

namespace lockstep {

std::string IdxFile(const Shape& shape, std::string_view data, uint8_t type) {
  std::string file = {0, 0, static_cast<char>(type), static_cast<char>(shape.size())};
  for (int64_t size : shape) {
    for (int shift : {24, 16, 8, 0}) file += static_cast<char>(size >> shift);
  }
  return file.append(data);
}

std::string NpyFile(std::string_view descr, const Shape& shape, std::string_view data,
                    bool fortran_order) {
  constexpr size_t kPreambleBytes = 10;
  std::string header =
      absl::StrCat("{'descr': '", descr, "', 'fortran_order': ", fortran_order ? "True" : "False",
                   ", 'shape': (");
  for (int64_t size : shape) absl::StrAppend(&header, size, ", ");
  header += "), }";
  header.append(63 - (kPreambleBytes + header.size()) % 64, ' ') += '\n';
  return absl::StrCat("\x93NUMPY", BytesOf<uint16_t>({1, static_cast<uint16_t>(header.size())}),
                      header, data);
}

std::string Gzip(std::string_view contents) {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  z_stream stream = {};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, 8, Z_DEFAULT_STRATEGY);
  std::string input(contents);
  std::string output(deflateBound(&stream, input.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = output.size();
  const int result = deflate(&stream, Z_FINISH);
  output.resize(stream.total_out);
  deflateEnd(&stream);
  if (result != Z_STREAM_END) throw Failure("zlib could not compress: ", result);
  return output;
}

}  // namespace lockstep
