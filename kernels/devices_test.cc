#include "kernels/devices.h"

#include <gtest/gtest.h>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

TEST(OpenDevice, OpensDevicesByName) {
  EXPECT_EQ(OpenDevice("cpu")->name(), "cpu");
  EXPECT_EQ(OpenDevice("reference")->name(), "reference");
}

TEST(OpenDevice, RefusesUnknownNamesAndNegativeThreads) {
  EXPECT_THROW(OpenDevice("abacus"), Error);
  EXPECT_THROW(OpenDevice("cpu", {.threads = -1}), Error);
}

}  // namespace
}  // namespace lockstep
