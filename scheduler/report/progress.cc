#include "scheduler/report/progress.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace lockstep {

std::string DurationText(double seconds) {
  if (seconds < 9.95) return absl::StrFormat("%.1fs", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return absl::StrCat(whole, "s");
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::string EvalText(const proto::EvalMetrics& eval) {
  return absl::StrFormat(
      "eval at step %d: loss %#.4g%s on %d samples", eval.step(), eval.loss(),
      eval.has_accuracy() ? absl::StrFormat(", accuracy %.2f%%", 100 * eval.accuracy()) : "",
      eval.samples());
}

void Progress::Add(const proto::StepMetrics& step) {
  constexpr double kMemorySeconds = 5;
  constexpr double kShortestMemorySteps = 10;
  // The first step warms caches, so it is forgotten as soon as there is another.
  const double kept =
      last_.step() == 1
          ? 0
          : std::exp(-std::min(step.seconds() / kMemorySeconds, 1 / kShortestMemorySteps));
  recent_steps_ = recent_steps_ * kept + 1;
  recent_samples_ = recent_samples_ * kept + static_cast<double>(step.samples());
  recent_seconds_ = recent_seconds_ * kept + std::max(step.seconds(), 1e-9);
  last_ = step;
}

std::string Progress::Text(std::optional<int> width) const {
  const double rate = recent_samples_ / recent_seconds_;
  const double left = static_cast<double>(steps_ - step()) * recent_seconds_ / recent_steps_;
  const std::string count = absl::StrCat("step ", step(), "/", steps_);
  const std::string figures = absl::StrFormat("  loss %#.4g  %.*f samples/s  %s left", last_.loss(),
                                              rate < 100 ? 1 : 0, rate, DurationText(left));
  if (!width) return count + figures;

  // The bar's size follows the width alone, so that it does not shift as the figures change.
  constexpr int kRoomForFigures = 48;
  const auto longest_count = static_cast<int>(absl::StrCat("step ", steps_, "/", steps_).size());
  const int cells = std::min(*width - longest_count - kRoomForFigures, 40);
  std::string line = absl::StrFormat("%-*s", longest_count, count);
  if (cells >= 5) {
    const int64_t filled = cells * step() / steps_;
    absl::StrAppend(&line, " [", std::string(filled, '#'), std::string(cells - filled, '.'), "]");
  }
  // A line that wraps cannot be redrawn.
  return (line + figures).substr(0, *width - 1);
}

}  // namespace lockstep
