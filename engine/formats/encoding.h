#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace lockstep {

// How a file stores a number. There are more of these than the engine has DTypes.
enum class Encoding : uint8_t {
  kBool,
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kU64,
  kI64,
  kF16,
  kBf16,
  kF32,
  kF64,
  kLongDouble,
};

int64_t SizeOf(Encoding encoding);
constexpr bool IsFloat(Encoding encoding) { return encoding >= Encoding::kF16; }

// These read `to.size()` packed little-endian elements, which need not be aligned.
void Decode(Encoding encoding, const std::byte* from, std::span<float> to);
void Decode(Encoding encoding, const std::byte* from, std::span<double> to);
// This one never rounds or wraps: what an i32 cannot hold exactly becomes kNotAnInt32.
void Decode(Encoding encoding, const std::byte* from, std::span<int32_t> to);
inline constexpr int32_t kNotAnInt32 = INT32_MIN;

// One element as the file has it, for messages.
std::string ElementText(Encoding encoding, const std::byte* from);

}  // namespace lockstep
