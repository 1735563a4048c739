#include "engine/formats/tar.h"

#include <charconv>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr size_t kTarBlock = 512;

std::string UpToZero(std::string_view field) {
  return std::string(field.substr(0, field.find('\0')));
}

std::optional<uint64_t> Octal(std::string_view field) {
  field = absl::StripLeadingAsciiWhitespace(field);
  uint64_t value = 0;
  const auto result = std::from_chars(field.data(), field.data() + field.size(), value, 8);
  return result.ec == std::errc() ? std::optional(value) : std::nullopt;
}

struct TarHeader {
  std::string_view block;

  std::optional<uint64_t> size() const { return Octal(block.substr(124, 12)); }
  char kind() const { return block[156]; }

  std::string name() const {
    const bool has_folder = UpToZero(block.substr(257, 6)) == "ustar" && block[345] != 0;
    return (has_folder ? UpToZero(block.substr(345, 155)) + "/" : "") +
           UpToZero(block.substr(0, 100));
  }

  // The checksum counts its own field as spaces.
  bool is_sound() const {
    uint64_t sum = 0;
    for (size_t i = 0; i < kTarBlock; ++i)
      sum += i >= 148 && i < 156 ? ' ' : static_cast<uint8_t>(block[i]);
    return Octal(block.substr(148, 8)) == sum;
  }
};

// Records are "LENGTH key=value\n".
std::string PathInPax(std::string_view records) {
  for (size_t size = 0; absl::SimpleAtoi(records.substr(0, records.find(' ')), &size) && size > 0 &&
                        size <= records.size();
       records.remove_prefix(size)) {
    std::string_view record = records.substr(0, size - 1);
    record.remove_prefix(std::min(record.find(' '), record.size()));
    if (absl::ConsumePrefix(&record, " path=")) return std::string(record);
  }
  return "";
}

}  // namespace

void ForEachInTar(std::string_view archive, const std::string& path,
                  const std::function<void(const std::string&, std::string_view)>& visit) {
  constexpr size_t kLongestName = size_t{64} << 10;
  if (archive.starts_with("\x1F\x8B"))
    throw BadInput(path,
                   ": samples are read in any order, so a shard cannot be gzip. Run gunzip on it");
  std::string long_name;
  for (size_t at = 0; at < archive.size();) {
    const TarHeader header = {archive.substr(at, kTarBlock)};
    if (header.block.find_first_not_of('\0') == std::string_view::npos) return;
    const auto damaged = [&] {
      return BadInput(path,
                      at == 0 ? ": this is no tar archive, or it is cut short"
                              : absl::StrCat(": the archive is damaged or cut short at byte ", at));
    };
    if (header.block.size() < kTarBlock || !header.is_sound()) throw damaged();
    const uint64_t size = header.size().value_or(UINT64_MAX);
    if (size > archive.size() - at - kTarBlock) throw damaged();
    const std::string_view contents = archive.substr(at + kTarBlock, size);
    const std::string name = std::exchange(long_name, {});
    if (header.kind() == 'L' || header.kind() == 'x') {
      if (size > kLongestName) throw damaged();
      long_name = header.kind() == 'L' ? UpToZero(contents) : PathInPax(contents);
    } else if (header.kind() == '0' || header.kind() == '\0') {
      visit(name.empty() ? header.name() : name, contents);
    }
    at += kTarBlock + (size + kTarBlock - 1) / kTarBlock * kTarBlock;
  }
}

}  // namespace lockstep
