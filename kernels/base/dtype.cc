#include "kernels/base/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/base/bfloat16.h"

namespace lockstep {
namespace {

struct DTypeFacts {
  std::string_view name;
  int64_t size;
};

constexpr std::array<DTypeFacts, 7> kFacts = {
    {{"bool", 1}, {"u8", 1}, {"i32", 4}, {"i64", 8}, {"bf16", 2}, {"f32", 4}, {"f64", 8}}};

template <typename Visitor>
auto WithElementType(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kBool:
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kBf16:
      return visit(BFloat16{});
    case DType::kF32:
      return visit(float{});
    case DType::kF64:
      break;
  }
  return visit(double{});
}

double Saturate(double value, double lowest, double highest) {
  return std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest, highest);
}

}  // namespace

int64_t SizeOf(DType dtype) { return kFacts.at(static_cast<size_t>(dtype)).size; }

std::string_view NameOf(DType dtype) { return kFacts.at(static_cast<size_t>(dtype)).name; }

std::optional<DType> ParseDType(std::string_view name) {
  for (size_t i = 0; i < kFacts.size(); ++i) {
    if (kFacts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

double LoadElement(DType dtype, const void* data, int64_t index) {
  return WithElementType(dtype, [&]<typename T>(T) {
    return static_cast<double>(static_cast<const T*>(data)[index]);
  });
}

void StoreElement(DType dtype, void* data, int64_t index, double value) {
  WithElementType(dtype, [&]<typename T>(T) {
    static_cast<T*>(data)[index] = static_cast<T>(RoundTo(dtype, value));
  });
}

double RoundTo(DType dtype, double value) {
  switch (dtype) {
    case DType::kBool:
      return value != 0 ? 1 : 0;
    case DType::kU8:
      return Saturate(value, 0, UINT8_MAX);
    case DType::kI32:
      return Saturate(value, INT32_MIN, INT32_MAX);
    case DType::kI64:
      return Saturate(value, -0x1p63, std::nextafter(0x1p63, 0.0));
    case DType::kBf16:
      return BFloat16(static_cast<float>(value));
    case DType::kF32:
      return static_cast<float>(value);
    case DType::kF64:
      break;
  }
  return value;
}

}  // namespace lockstep
