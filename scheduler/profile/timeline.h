#pragma once

#include <unordered_map>

#include "engine/runtime/step_observer.h"
#include "proto/profile.pb.h"

namespace lockstep {

// Gathers one worker's profile. Its memory does not grow with the length of the run.
class Timeline final : public StepObserver {
 public:
  // Events are kept for this many steps, or until there are this many. Totals cover every step.
  static constexpr int kTracedSteps = 10;
  static constexpr int kMostEvents = 200'000;

  Timeline();

  void OnStep(const Step& step, Clock::time_point begin) override;
  void OnHandOver(int64_t bytes, Clock::time_point begin) override;
  void OnBatch(Clock::time_point begin);
  void OnTrainingStep(Clock::time_point begin);

  const proto::Profile& profile() const { return profile_; }

 private:
  struct Place {
    int activity = 0;
    double flops = 0;  // Of one call.
    double bytes = 0;
  };

  Place Add(proto::Profile::Activity::Kind kind, const std::string& op);
  Place Describe(const Step& step);
  void Record(const Place& place, Clock::time_point begin, Clock::time_point end);

  proto::Profile profile_;
  Clock::time_point origin_ = Clock::now();
  Place whole_ = Add(proto::Profile::Activity::STEP, "step");
  Place data_ = Add(proto::Profile::Activity::DATA, "wait for data");
  Place hand_over_ = Add(proto::Profile::Activity::COLLECTIVE, "send and receive (pipeline)");
  std::unordered_map<const Step*, Place> places_;
};

}  // namespace lockstep
