#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/control.pb.h"

namespace lockstep {

// "0.4s", "42s", "3m05s" or "2h07m".
std::string DurationText(double seconds);

// "eval at step 469: loss 0.3312, accuracy 87.91% on 10000 samples"
std::string EvalText(const proto::EvalMetrics& eval);

// Turns steps into words: the loss, samples a second and time left.
class Progress {
 public:
  explicit Progress(int64_t steps) : steps_(steps) {}

  void Add(const proto::StepMetrics& step);
  // The last step added, or 0.
  int64_t step() const { return last_.step(); }

  // With a bar, and shorter than `width`, if a terminal's width is given.
  std::string Text(std::optional<int> width) const;

 private:
  int64_t steps_;
  proto::StepMetrics last_;
  // Sums over recent steps; older ones fade.
  double recent_steps_ = 0;
  double recent_samples_ = 0;
  double recent_seconds_ = 0;
};

}  // namespace lockstep
