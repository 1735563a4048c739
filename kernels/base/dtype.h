#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lockstep {

// Ordered so that arithmetic on two types gives the later one. A bool is one byte, 0 or 1.
enum class DType : uint8_t { kBool, kU8, kI32, kI64, kBf16, kF32, kF64 };

int64_t SizeOf(DType dtype);
constexpr bool IsFloat(DType dtype) { return dtype >= DType::kBf16; }

// "bool", "u8", "i32", "i64", "bf16", "f32" or "f64".
std::string_view NameOf(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

// Element `index` of an array of `dtype`, for code that is not hot.
double LoadElement(DType dtype, const void* data, int64_t index);
// Converts as RoundTo does.
void StoreElement(DType dtype, void* data, int64_t index, double value);
// The value after a cast to `dtype`. Integers truncate and saturate, and NaN becomes 0. A bf16 is
// rounded from the nearest f32.
double RoundTo(DType dtype, double value);

}  // namespace lockstep
