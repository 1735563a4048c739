#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "scheduler/coordinator/awake_clock.h"
#include "scheduler/report/progress.h"

namespace lockstep {

// Where a launch shows its progress.
struct Screen {
  std::function<void(std::string_view)> write;
  std::function<std::optional<int>()> width;  // Nothing for a pipe or a file.
};

// Shows a bar that is redrawn in place on a terminal, and occasional plain lines elsewhere.
class Console {
 public:
  Console(int64_t steps, Screen screen, Clock clock);

  void AddStep(const proto::StepMetrics& step);
  // Prints a line that stays, above any bar.
  void Say(std::string_view line);

  const Progress& progress() const { return progress_; }

  // Shows the latest step, if it is time to.
  void Refresh();
  // Shows the latest step, and leaves the cursor at the start of a new line.
  void Finish();

 private:
  void Show();

  Screen screen_;
  Clock clock_;
  Progress progress_;
  int64_t shown_step_ = 0;
  Duration shown_at_{};
  bool bar_is_drawn_ = false;
};

}  // namespace lockstep
