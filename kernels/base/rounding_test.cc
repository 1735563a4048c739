#include "kernels/base/rounding.h"

#include <gtest/gtest.h>

namespace lockstep {
namespace {

TEST(Rounding, GivesTheLeastMultipleThatIsEnough) {
  for (int64_t unit = 1; unit < 9; ++unit) {
    for (int64_t count = 0, enough = 0; count < 30; ++count) {
      if (enough < count) enough += unit;
      EXPECT_EQ(RoundUp(count, unit), enough);
    }
  }
}

// A file may give any size, as an ONNX model does for the parts of a split.
TEST(Rounding, DividesByTheLargestUnit) {
  EXPECT_EQ(DivideUp(5, INT64_MAX), 1);
  EXPECT_EQ(DivideUp(INT64_MAX, 2), int64_t{1} << 62);
}

}  // namespace
}  // namespace lockstep
