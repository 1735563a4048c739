// Ops that would be easy in f64, which some devices lack, and must do as well without it.
#include <cmath>
#include <random>

#include "engine/graph/text.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/passes/fuse.h"
#include "engine/tensor/trace.h"
#include "engine/testing/tensors.h"

namespace lockstep {
namespace {

using testing::ElementsAre;

constexpr double kLargestExact = 0x1p53 - 1;

Tensor VectorOf(DType dtype, const std::vector<double>& values) {
  return {{dtype, {std::ssize(values)}}, values};
}

class NarrowTypes : public testing::Test {
 protected:
  // Of either sign, and as often small as large.
  double AnySize(double most_bits) {
    const double size = std::exp2(std::uniform_real_distribution<double>(-2, most_bits)(random_));
    return random_() % 2 == 0 ? size : -size;
  }

 private:
  TestDevice device_{"cpu"};
  std::seed_seq seed_ = {1};
  std::mt19937_64 random_{seed_};
};

TEST_F(NarrowTypes, SineAndCosineAreAccurateForLargeAngles) {
  for (const auto& [dtype, bound] : {std::pair{DType::kF32, 1.2e-7}, {DType::kF64, 1e-14}}) {
    std::vector<double> angles = {0, 0x1p24, -0x1p24};
    while (angles.size() < 50000) angles.push_back(RoundTo(dtype, AnySize(24)));
    const std::vector<double> sines = Sin(VectorOf(dtype, angles)).ToVector();
    const std::vector<double> cosines = Cos(VectorOf(dtype, angles)).ToVector();
    for (size_t i = 0; i < angles.size(); ++i) {
      ASSERT_NEAR(sines[i], std::sin(angles[i]), bound) << angles[i];
      ASSERT_NEAR(cosines[i], std::cos(angles[i]), bound) << angles[i];
    }
    EXPECT_EQ(cosines[0], 1);
  }
}

TEST_F(NarrowTypes, TheSineOfAHugeAngleIsBoundedAndThatOfInfinityIsNan) {
  EXPECT_LE(Max(Abs(Sin(VectorOf(DType::kF32, {1e9, -1e20, 3e38}))), {0}).item(), 1);
  EXPECT_THAT(Sin(VectorOf(DType::kF32, {INFINITY, NAN})).ToVector(),
              testing::Each(testing::IsNan()));
}

TEST_F(NarrowTypes, IntegersDivideExactly) {
  for (const auto& [dtype, bits] : {std::pair{DType::kI32, 31}, {DType::kI64, 53}}) {
    std::vector<double> dividends;
    std::vector<double> divisors;
    while (dividends.size() < 9000) {
      const double divisor = std::trunc(AnySize(bits));
      if (divisor == 0) continue;
      const double any = std::trunc(AnySize(bits));
      const double multiple = any - std::fmod(any, divisor);
      dividends.insert(dividends.end(), {any, multiple, multiple - std::copysign(1, multiple)});
      divisors.insert(divisors.end(), 3, divisor);
    }
    const Tensor a = VectorOf(dtype, dividends);
    const Tensor b = VectorOf(dtype, divisors);
    const std::vector<double> truncated = TruncDivide(a, b).ToVector();
    const std::vector<double> floored = FloorDivide(a, b).ToVector();
    const std::vector<double> remainders = Remainder(a, b).ToVector();
    for (size_t i = 0; i < dividends.size(); ++i) {
      const auto x = static_cast<int64_t>(dividends[i]);
      const auto y = static_cast<int64_t>(divisors[i]);
      const int64_t floor = x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
      ASSERT_EQ(truncated[i], x / y) << x << " / " << y;
      ASSERT_EQ(floored[i], floor) << x << " / " << y;
      ASSERT_EQ(remainders[i], x - floor * y) << x << " % " << y;
    }
  }
}

TEST_F(NarrowTypes, AnIntegerOverZeroSaturates) {
  EXPECT_THAT(FloorDivide(VectorOf(DType::kI32, {5, 0, -5}), VectorOf(DType::kI32, {0})).ToVector(),
              ElementsAre(INT32_MAX, 0, INT32_MIN));
}

TEST_F(NarrowTypes, PowersOfIntegersAreExact) {
  EXPECT_THAT(IntegerPow(VectorOf(DType::kI64, {3, -2, 0, -1, -1, -1, 2, 0}),
                         VectorOf(DType::kI64, {33, 51, 0, 1001, 1000, -3, -1, 500}))
                  .ToVector(),
              ElementsAre(5559060566555523, -0x1p51, 1, -1, 1, -1, 0, 0));
}

TEST_F(NarrowTypes, IndexingKeepsEveryBitOfAnInteger) {
  const Tensors places = {VectorOf(DType::kI64, {1, 0, 1})};
  for (const auto& [dtype, large] :
       {std::pair<DType, double>{DType::kI32, INT32_MAX}, {DType::kI64, 0x155555aaaaaaabp0}}) {
    const Tensor x = VectorOf(dtype, {large, -large});
    EXPECT_THAT(Index(x, places).ToVector(), ElementsAre(-large, large, -large));
    EXPECT_THAT(IndexPut(x, places, VectorOf(dtype, {7, 2 - large, large - 2})).ToVector(),
                ElementsAre(2 - large, large - 2));
    EXPECT_THAT(IndexAdd(x, places, VectorOf(dtype, {large, 1 - large, -3})).ToVector(),
                ElementsAre(1, -3));
  }
}

TEST_F(NarrowTypes, ManyIntegersAddUpExactlyInOnePlace) {
  constexpr int64_t kCount = 100001;
  const double each = std::floor(kLargestExact / kCount);
  EXPECT_EQ(IndexAdd(VectorOf(DType::kI64, {0}), {Full({DType::kI64, {kCount}}, 0)},
                     Full({DType::kI64, {kCount}}, each))
                .item(),
            each * kCount);
}

TEST_F(NarrowTypes, NoneOfTheseOpsMakesAnF64) {
  Trace trace;
  const Tensor x = trace.Input("x", {DType::kF32, {3}});
  const Tensor n = trace.Input("n", {DType::kI64, {3}});
  int count = 0;
  for (const Tensor& y :
       {Sin(x), Cos(n), Erf(x), FloorDivide(n, n), Remainder(n, n), IntegerPow(n, n), Index(n, {n}),
        IndexPut(n, {n}, n), IndexAdd(n, {n}, n), CumSum(n, 0)}) {
    trace.Output(std::to_string(count++), y);
  }
  EXPECT_THAT(ToString(Fuse(trace.Finish())), testing::Not(testing::HasSubstr("f64")));
}

}  // namespace
}  // namespace lockstep
