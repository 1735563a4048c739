#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

namespace lockstep {

using Duration = std::chrono::nanoseconds;

// Monotonic time, from any origin.
using Clock = std::function<Duration()>;

inline Duration SteadyTime() { return std::chrono::steady_clock::now().time_since_epoch(); }

inline double SecondsOf(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}
inline Duration DurationOf(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

// Measures the time for which its owner has been running. The owner reads it regularly, so a long
// gap between readings is a pause (Ctrl-Z, a stalled disk), which others should not be blamed for.
class AwakeClock {
 public:
  AwakeClock(Clock clock, Duration longest_gap)
      : clock_(std::move(clock)), longest_gap_(longest_gap), last_reading_(clock_()) {}

  Duration Now() {
    const Duration reading = clock_();
    awake_ += std::min(reading - std::exchange(last_reading_, reading), longest_gap_);
    return awake_;
  }

 private:
  Clock clock_;
  Duration longest_gap_;
  Duration last_reading_;
  Duration awake_{};
};

}  // namespace lockstep
