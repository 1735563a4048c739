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

TEST(ParseDeviceName, TakesAKindAndTheIndexOfAGpu) {
  EXPECT_EQ(ParseDeviceName("cpu"), (DeviceName{"cpu", 0}));
  EXPECT_EQ(ParseDeviceName("cuda:3"), (DeviceName{"cuda", 3}));
  EXPECT_EQ(ParseDeviceName("mps"), ParseDeviceName("mps:0"));
  for (const char* name : {"", "cpu:0", "mps:", "mps:-1", "mps0", "reference"})
    EXPECT_THROW(ParseDeviceName(name), Error) << name;
}

}  // namespace
}  // namespace lockstep
