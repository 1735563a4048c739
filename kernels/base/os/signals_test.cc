#include "kernels/base/os/signals.h"

#include <gtest/gtest.h>

#include <csignal>
#include <thread>

namespace lockstep {
namespace {

TEST(EventWaiter, KeepsTheFirstStopSignal) {
  const EventWaiter waiter;
  EXPECT_EQ(EventWaiter::StopSignal(), 0);
  std::raise(SIGTERM);
  std::raise(SIGINT);
  waiter.Wait(std::chrono::hours(1));
  EXPECT_EQ(EventWaiter::StopSignal(), SIGTERM);
}

TEST(EventWaiter, AnotherThreadWakesItWithoutStoppingTheProcess) {
  const EventWaiter waiter;
  const std::jthread waker(EventWaiter::Wake);
  waiter.Wait(std::chrono::hours(1));
  EXPECT_EQ(EventWaiter::StopSignal(), 0);
}

TEST(EventWaiter, WakesThatNobodyTakesNeverBlock) {
  const EventWaiter waiter;
  for (int i = 0; i < 100'000; ++i) EventWaiter::Wake();
  waiter.Wait(std::chrono::hours(1));
  constexpr std::chrono::milliseconds kLimit(20);
  const auto start = std::chrono::steady_clock::now();
  waiter.Wait(kLimit);
  EXPECT_GE(std::chrono::steady_clock::now() - start, kLimit / 2) << "one Wait takes them all";
}

TEST(EventWaiter, HangUpStaysIgnoredUnderNohup) {
  const auto previous = std::signal(SIGHUP, SIG_IGN);
  {
    const EventWaiter waiter;
    std::raise(SIGHUP);
    EXPECT_EQ(EventWaiter::StopSignal(), 0);
  }
  std::signal(SIGHUP, previous);
}

}  // namespace
}  // namespace lockstep
