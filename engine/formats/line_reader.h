#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace lockstep {

// Reads a text file, plain or gzip, in bounded memory. A byte order mark is dropped. Faults of the
// file are kBadInput errors that name it.
class LineReader {
 public:
  explicit LineReader(std::string path);

  // Appends up to `most` bytes, and stops after a line feed. False if there were none.
  bool Read(std::string& to, size_t most);
  // That of the last byte read, from 1.
  int64_t line() const { return line_; }

 private:
  bool Refill();

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string buffer_;
  std::string_view unread_;
  int64_t line_ = 0;
  bool starts_line_ = true;
};

}  // namespace lockstep
