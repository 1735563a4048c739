#include "engine/formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <utility>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr size_t kMaxNpyHeaderBytes = size_t{1} << 20;

constexpr std::array<std::pair<char, Encoding>, 13> kNpyKinds = {{
    {'b', Encoding::kBool},
    {'u', Encoding::kU8},
    {'u', Encoding::kU16},
    {'u', Encoding::kU32},
    {'u', Encoding::kU64},
    {'i', Encoding::kI8},
    {'i', Encoding::kI16},
    {'i', Encoding::kI32},
    {'i', Encoding::kI64},
    {'f', Encoding::kF16},
    {'f', Encoding::kF32},
    {'f', Encoding::kF64},
    {'f', Encoding::kLongDouble},
}};

// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }.
class NpyHeaderParser {
 public:
  NpyHeaderParser(std::string_view header, StoredArray& array) : rest_(header), array_(array) {}

  void Parse() {
    std::set<std::string_view> keys;
    Expect("{");
    ParseItems("}", [&] {
      const std::string_view key = ParseString();
      if (!keys.insert(key).second) throw Malformed();
      Expect(":");
      ParseValue(key);
    });
    if (keys.size() != 3) {
      throw BadInput(array_.path, ": the npy header needs descr, fortran_order and shape");
    }
  }

 private:
  void ParseValue(std::string_view key) {
    if (key == "descr") {
      ParseType();
    } else if (key == "fortran_order") {
      array_.column_major = Accept("True");
      if (!array_.column_major) Expect("False");
    } else if (key == "shape") {
      Expect("(");
      ParseItems(")", [&] { ParseSize(); });
    } else {
      throw BadInput(array_.path, ": the npy header has the unknown key ", QuoteFileText(key));
    }
  }

  void ParseType() {
    if (Accept("[")) {
      throw BadInput(array_.path, ": this is a structured array. Save each field to its own file");
    }
    const std::string_view descr = ParseString();
    const std::string_view type =
        descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
    array_.big_endian = descr.starts_with('>');
    for (const auto& [kind, encoding] : kNpyKinds) {
      if (type == kind + std::to_string(SizeOf(encoding))) {
        array_.encoding = encoding;
        return;
      }
    }
    if (type.starts_with('O')) {
      throw BadInput(array_.path, ": this array holds pickled Python objects, as one with rows of ",
                     "different lengths does. Save an array of numbers");
    }
    throw BadInput(array_.path, ": the type ", QuoteFileText(descr),
                   " is not a real number or a boolean. Convert the array with astype");
  }

  void ParseSize() {
    SkipSpace();
    int64_t size = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
    if (error != std::errc() || size < 0) throw Malformed();
    if (array_.shape.size() == kMaxStoredRank) {
      throw BadInput(array_.path, ": the array has over ", kMaxStoredRank, " dimensions");
    }
    rest_.remove_prefix(end - rest_.data());
    Accept("L");  // Python 2 marked its long integers.
    array_.shape.push_back(size);
  }

  std::string_view ParseString() {
    const char quote = Accept("\"") ? '"' : '\'';
    if (quote == '\'') Expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) throw Malformed();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  template <typename ParseItem>
  void ParseItems(std::string_view close, ParseItem parse_item) {
    while (!Accept(close)) {
      parse_item();
      if (!Accept(",")) return Expect(close);
    }
  }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) throw Malformed();
  }

  Error Malformed() const {
    return BadInput(array_.path, ": the npy header is malformed at ",
                    QuoteFileText(rest_.substr(0, 24)));
  }

  std::string_view rest_;
  StoredArray& array_;
};

}  // namespace

StoredArray OpenNpy(const std::string& path) {
  SharedBytes file = MapFile(path);
  const std::string_view text = file.text();
  if (text.starts_with("PK")) {
    throw BadInput(path, ": this is an .npz archive. Unzip it, and name the .npy files inside");
  }
  if (!kNpyMagic.starts_with(text.substr(0, kNpyMagic.size()))) {
    throw BadInput(path, ": this is not an npy file. Check data.format");
  }
  size_t read = 0;
  const auto take = [&](size_t bytes) {
    if (text.size() - read < bytes) {
      throw BadInput(path, ": the file is truncated inside its npy header");
    }
    return text.substr(std::exchange(read, read + bytes), bytes);
  };
  take(kNpyMagic.size());
  const int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) {
    throw BadInput(path, ": this is npy version ", version, "; only 1 to 3 are known");
  }
  const size_t header_bytes = LittleEndian(take(version == 1 ? 2 : 4));
  if (header_bytes > kMaxNpyHeaderBytes) throw BadInput(path, ": the npy header is over 1 MiB");
  StoredArray array = {.path = path};
  NpyHeaderParser(take(header_bytes), array).Parse();
  array.SetData(std::move(file), read);
  return array;
}

}  // namespace lockstep
