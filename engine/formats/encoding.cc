#include "engine/formats/encoding.h"

#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/base/number_text.h"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little);

struct StoredBool {
  uint8_t bits;
};
struct Half {
  uint16_t bits;
};
struct BrainFloat {
  uint16_t bits;
};

template <typename Number>
Number ValueOf(Number number) {
  return number;
}

uint8_t ValueOf(StoredBool stored) { return stored.bits != 0 ? 1 : 0; }

float ValueOf(BrainFloat stored) { return std::bit_cast<float>(uint32_t{stored.bits} << 16); }

float ValueOf(Half stored) {
  constexpr int32_t kSmallestNormal = 0x0400;
  constexpr int32_t kInfinity = 0x7C00;
  const int32_t magnitude = stored.bits & 0x7FFF;
  // Moves the exponent's bias from 15 to 127, or its largest value from 31 to 255.
  const int32_t normal = (magnitude << 13) + ((magnitude >= kInfinity ? 224 : 112) << 23);
  const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t sign = (stored.bits & 0x8000U) << 16;
  return std::bit_cast<float>(sign | (magnitude < kSmallestNormal ? subnormal : normal));
}

template <typename Stored>
auto LoadValue(const std::byte* from) {
  Stored stored;
  std::memcpy(&stored, from, sizeof(stored));
  return ValueOf(stored);
}

template <typename Visitor>
auto WithStoredType(Encoding encoding, Visitor visit) {
  switch (encoding) {
    case Encoding::kBool:
      return visit(StoredBool{});
    case Encoding::kU8:
      return visit(uint8_t{});
    case Encoding::kI8:
      return visit(int8_t{});
    case Encoding::kU16:
      return visit(uint16_t{});
    case Encoding::kI16:
      return visit(int16_t{});
    case Encoding::kU32:
      return visit(uint32_t{});
    case Encoding::kI32:
      return visit(int32_t{});
    case Encoding::kU64:
      return visit(uint64_t{});
    case Encoding::kI64:
      return visit(int64_t{});
    case Encoding::kF16:
      return visit(Half{});
    case Encoding::kBf16:
      return visit(BrainFloat{});
    case Encoding::kF32:
      return visit(float{});
    case Encoding::kF64:
      return visit(double{});
    case Encoding::kLongDouble:
      break;
  }
  return visit(0.0L);
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<From>) {
    return std::in_range<To>(value) ? static_cast<To>(value) : kNotAnInt32;
  } else {
    const To whole = value >= -0x1p31F && value < 0x1p31F ? static_cast<To>(value) : kNotAnInt32;
    return static_cast<From>(whole) == value ? whole : kNotAnInt32;
  }
}

template <typename Stored, typename To>
void DecodeRun(const std::byte* from, To* to, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    to[i] = Convert<To>(LoadValue<Stored>(from + i * sizeof(Stored)));
  }
}

template <typename To>
void DecodeAs(Encoding encoding, const std::byte* from, std::span<To> to) {
  WithStoredType(encoding,
                 [&]<typename Stored>(Stored) { DecodeRun<Stored>(from, to.data(), to.size()); });
}

}  // namespace

int64_t SizeOf(Encoding encoding) {
  return WithStoredType(encoding, [](auto stored) { return int64_t{sizeof(stored)}; });
}

void Decode(Encoding encoding, const std::byte* from, std::span<float> to) {
  DecodeAs(encoding, from, to);
}

void Decode(Encoding encoding, const std::byte* from, std::span<double> to) {
  DecodeAs(encoding, from, to);
}

void Decode(Encoding encoding, const std::byte* from, std::span<int32_t> to) {
  DecodeAs(encoding, from, to);
}

std::string ElementText(Encoding encoding, const std::byte* from) {
  return WithStoredType(encoding, [&]<typename Stored>(Stored) {
    const auto value = LoadValue<Stored>(from);
    if constexpr (std::is_floating_point_v<decltype(value)>) {
      return ExactText(value);
    } else {
      return std::to_string(value);
    }
  });
}

}  // namespace lockstep
