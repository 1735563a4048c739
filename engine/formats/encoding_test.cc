#include "engine/formats/encoding.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "gmock/gmock.h"

namespace lockstep {
namespace {

using testing::ElementsAre;

template <typename To, typename Stored>
std::vector<To> Decoded(Encoding encoding, const std::vector<Stored>& stored) {
  std::vector<To> values(stored.size());
  Decode(encoding, reinterpret_cast<const std::byte*>(stored.data()), std::span(values));
  return values;
}

TEST(Decode, EveryHalfHasItsDefinedValue) {
  std::vector<uint16_t> halves(65536);
  std::iota(halves.begin(), halves.end(), 0);
  const std::vector<float> values = Decoded<float>(Encoding::kF16, halves);
  for (const int half : halves) {
    const int exponent = half >> 10 & 31;
    const int fraction = half & 1023;
    ASSERT_EQ(std::signbit(values[half]), half >= 32768) << half;
    if (exponent == 31) {
      ASSERT_EQ(std::fpclassify(values[half]), fraction == 0 ? FP_INFINITE : FP_NAN) << half;
    } else {
      ASSERT_EQ(std::abs(values[half]), exponent == 0 ? std::ldexp(fraction, -24)
                                                      : std::ldexp(1024 + fraction, exponent - 25));
    }
  }
}

TEST(Decode, IntegersAreNeverRoundedOrWrapped) {
  EXPECT_THAT(Decoded<int32_t>(Encoding::kF32, std::vector<float>{3, -100, 2.5, 3e9, NAN}),
              ElementsAre(3, -100, kNotAnInt32, kNotAnInt32, kNotAnInt32));
  EXPECT_THAT(Decoded<int32_t>(Encoding::kI64, std::vector<int64_t>{INT32_MAX, (1LL << 32) + 1}),
              ElementsAre(INT32_MAX, kNotAnInt32));
  EXPECT_THAT(Decoded<int32_t>(Encoding::kU32, std::vector<uint32_t>{7, UINT32_MAX - 99}),
              ElementsAre(7, kNotAnInt32));
}

}  // namespace
}  // namespace lockstep
