#include "scheduler/report/console.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace lockstep {
namespace {

constexpr Duration kBarInterval = std::chrono::milliseconds(100);
constexpr Duration kLineInterval = std::chrono::seconds(5);
constexpr std::string_view kEraseToLineEnd = "\x1b[K";

}  // namespace

Console::Console(int64_t steps, Screen screen, Clock clock)
    : screen_(std::move(screen)), clock_(std::move(clock)), progress_(steps) {}

void Console::AddStep(const proto::StepMetrics& step) {
  progress_.Add(step);
  if (shown_step_ == 0) Show();
}

void Console::Say(std::string_view line) {
  if (bar_is_drawn_) screen_.write(absl::StrCat("\r", kEraseToLineEnd));
  screen_.write(absl::StrCat(line, "\n"));
  if (bar_is_drawn_) Show();
}

void Console::Refresh() {
  const Duration interval = bar_is_drawn_ ? kBarInterval : kLineInterval;
  if (progress_.step() != shown_step_ && clock_() - shown_at_ >= interval) Show();
}

void Console::Finish() {
  if (progress_.step() != shown_step_) Show();
  if (std::exchange(bar_is_drawn_, false)) screen_.write("\n");
}

void Console::Show() {
  const std::optional<int> width = screen_.width();
  const std::string text = progress_.Text(width);
  screen_.write(width ? absl::StrCat("\r", text, kEraseToLineEnd) : text + "\n");
  bar_is_drawn_ = width.has_value();
  shown_step_ = progress_.step();
  shown_at_ = clock_();
}

}  // namespace lockstep
