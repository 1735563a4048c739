#include "kernels/base/dtype.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

namespace lockstep {
namespace {

constexpr std::array kEveryType = {DType::kBool, DType::kU8,  DType::kI32, DType::kI64,
                                   DType::kBf16, DType::kF32, DType::kF64};

TEST(DType, NamesReadBack) {
  for (const DType dtype : kEveryType) EXPECT_EQ(ParseDType(NameOf(dtype)), dtype);
  EXPECT_FALSE(ParseDType("float"));
}

TEST(DType, IntegersTruncateAndSaturate) {
  EXPECT_EQ(RoundTo(DType::kI32, -2.9), -2);
  EXPECT_EQ(RoundTo(DType::kI32, 1e10), INT32_MAX);
  EXPECT_EQ(RoundTo(DType::kU8, -1), 0);
  EXPECT_EQ(RoundTo(DType::kI64, NAN), 0);
  EXPECT_EQ(RoundTo(DType::kBool, 0.25), 1);
}

TEST(DType, Bf16RoundsToNearestAndTiesToEven) {
  EXPECT_EQ(RoundTo(DType::kBf16, 257), 256);
  EXPECT_EQ(RoundTo(DType::kBf16, 259), 260);
  EXPECT_EQ(RoundTo(DType::kBf16, -257.25), -258);
  EXPECT_EQ(RoundTo(DType::kBf16, 3.4e38), HUGE_VAL);
  EXPECT_TRUE(std::isnan(RoundTo(DType::kBf16, NAN)));
}

TEST(DType, AStoredElementLoadsAsItsRoundedValueAndTouchesNoOther) {
  for (const DType dtype : kEveryType) {
    for (const double value : {0.0, 0.1, -7.5, 300.0, 0x1p53, -1e30, HUGE_VAL}) {
      std::array<double, 3> memory = {};
      StoreElement(dtype, memory.data(), 1, value);
      EXPECT_EQ(LoadElement(dtype, memory.data(), 0), 0);
      EXPECT_EQ(LoadElement(dtype, memory.data(), 1), RoundTo(dtype, value));
      EXPECT_EQ(LoadElement(dtype, memory.data(), 2), 0);
    }
  }
}

}  // namespace
}  // namespace lockstep
