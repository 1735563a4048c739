#include "kernels/base/philox.h"

#include <gtest/gtest.h>

namespace lockstep {
namespace {

// The known answers that Random123 publishes for Philox4x32-10.
TEST(Philox, GivesThePublishedAnswers) {
  using Words = std::array<uint32_t, 4>;
  EXPECT_EQ(Philox(0, 0, 0, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(Philox(UINT64_MAX, UINT64_MAX, UINT32_MAX, UINT32_MAX),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(Philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x13198a2e, 0x03707344),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Philox, UnitFloatNeverReachesOne) {
  EXPECT_EQ(UnitFloat(0), 0);
  EXPECT_EQ(UnitFloat(UINT32_MAX), 1 - 0x1p-24F);
}

TEST(Philox, StreamsAreFnv1a) { EXPECT_EQ(StreamOf("foobar"), 0xbf9cf968); }

}  // namespace
}  // namespace lockstep
