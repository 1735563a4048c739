#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "scheduler/checkpoint/archive.h"
#include "scheduler/coordinator/coordinator.h"
#include "scheduler/launch/arrangements.h"
#include "scheduler/report/reporter.h"

namespace lockstep {

// Settles, for each generation, its workers, its plan, and the state that it starts from.
class Generations {
 public:
  struct Options {
    int min_workers = 1;
    bool profile = false;
  };

  Generations(Options options, Arrangements& arrangements, CheckpointArchive& archive,
              Reporter& reporter, RunPaths paths);

  // What the coordinator's stages kPlanning, kReady and kTraining ask of its owner.
  void Plan(Coordinator& coordinator, const Surveyor& surveyor);
  void Start(Coordinator& coordinator);
  void ConsiderNewcomers(Coordinator& coordinator);
  // While they train, so that the loss of one need not wait for a plan. Call it often.
  void PlanAhead(const Coordinator& coordinator);

  void NoteSaved() { last_saved_ = SteadyTime(); }
  // Of the last generation that was told to train.
  const PlannedJob& trained() const { return trained_->job; }
  bool replaces_model() const { return replaces_model_; }

 private:
  // The newest state that the workers have whole, unless a checkpoint is newer.
  std::optional<proto::Work::Handover> FindHandover(const Roster& roster) const;
  bool IsSaved(int64_t step) const;
  void Prepare(Coordinator& coordinator, std::shared_ptr<const Arrangement> arrangement);
  // Whether the workers have found the newest checkpoint whole, if there is one.
  bool HasVerified(Coordinator& coordinator);
  proto::Command::Train WhereToStart(const Coordinator& coordinator);
  void Publish(const Arrangement& arrangement);

  Options options_;
  Arrangements& arrangements_;
  CheckpointArchive& archive_;
  Reporter& reporter_;
  RunPaths paths_;
  std::shared_ptr<const Arrangement> prepared_;
  std::shared_ptr<const Arrangement> trained_;
  const Arrangement* published_ = nullptr;
  // Of the generation that is prepared.
  std::optional<proto::Work::Handover> handover_;
  bool takes_no_step_ = false;
  std::optional<int64_t> verified_step_;

  std::optional<int64_t> schedule_steps_;
  bool replaces_model_ = false;
  Duration last_saved_{};
  std::optional<Duration> plans_ahead_at_;
};

}  // namespace lockstep
