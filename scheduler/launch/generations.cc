#include "scheduler/launch/generations.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <utility>

#include "kernels/base/file/atomic_file.h"
#include "kernels/base/number_text.h"
#include "scheduler/checkpoint/handover.h"
#include "scheduler/host/local_layout.h"

namespace lockstep {
namespace {

// A job that is shorter, or is about to change again, is spared planning ahead.
constexpr Duration kSettlingTime = std::chrono::seconds(2);
// The coordinator hears nothing while it plans.
constexpr Duration kLongestPlanningAhead = std::chrono::seconds(2);

int HoldersOf(const PlannedJob& planned) {
  int last = 0;
  for (const std::string& name : planned.weights)
    last = std::max(last, planned.state.at(name).Sources(planned.mesh).back());
  return last + 1;
}

}  // namespace

Generations::Generations(Options options, Arrangements& arrangements, CheckpointArchive& archive,
                         Reporter& reporter, RunPaths paths)
    : options_(options),
      arrangements_(arrangements),
      archive_(archive),
      reporter_(reporter),
      paths_(std::move(paths)) {}

void Generations::Plan(Coordinator& coordinator, const Surveyor& surveyor) {
  const Roster roster = coordinator.Muster();
  if (!prepared_) {
    const std::shared_ptr<const Arrangement> first = arrangements_.First(roster, surveyor);
    Publish(*first);
    return Prepare(coordinator, first);
  }
  handover_ = FindHandover(roster);
  const int64_t step =
      handover_ ? handover_->step() : archive_.newest().value_or(CheckpointSummary()).step;
  const bool has_steps_left = step < coordinator.status().steps;
  const bool has_enough = roster.staying >= options_.min_workers;
  std::shared_ptr<const Arrangement> next;
  if (has_steps_left && has_enough && !coordinator.is_stopping())
    next = arrangements_.For(roster, roster.staying);
  // Any workers will do to save the state, or to finish a run that has had its last step.
  takes_no_step_ = !next;
  if (!next && (!has_steps_left || !IsSaved(step)))
    next = arrangements_.For(roster, static_cast<int>(roster.hellos.size()));
  if (next) return Prepare(coordinator, next);
  if (coordinator.is_stopping()) return coordinator.StopNow();
  coordinator.Wait(has_enough ? absl::StrCat("the job does not fit on the ",
                                             Counted(roster.staying, "worker"), " that it has")
                              : absl::StrCat(roster.staying, " of the ", options_.min_workers,
                                             " that it needs (cluster.min_workers)"));
}

std::optional<proto::Work::Handover> Generations::FindHandover(const Roster& roster) const {
  const std::optional<CheckpointSummary> newest = archive_.newest();
  std::set<int64_t, std::greater<>> steps;
  for (const Holding& holding : roster.holdings) {
    if (holding.step && (!newest || holding.step >= newest->step)) steps.insert(*holding.step);
  }
  for (const int64_t step : steps) {
    std::vector<int> ranks;
    ranks.reserve(roster.holdings.size());
    for (const Holding& holding : roster.holdings)
      ranks.push_back(holding.step == step ? holding.rank : -1);
    if (!HoldAllOf({trained().mesh, trained().state}, ranks)) continue;
    proto::Work::Handover handover;
    handover.set_step(step);
    handover.set_layout(trained().layout);
    handover.mutable_earlier_ranks()->Assign(ranks.begin(), ranks.end());
    return handover;
  }
  return std::nullopt;
}

// Or could not be, which another try would not change.
bool Generations::IsSaved(int64_t step) const {
  return step == archive_.newest().value_or(CheckpointSummary()).step ||
         step == archive_.last_tried();
}

void Generations::Prepare(Coordinator& coordinator,
                          std::shared_ptr<const Arrangement> arrangement) {
  prepared_ = std::move(arrangement);
  verified_step_.reset();
  archive_.StartGeneration();
  proto::Work extras;
  extras.set_profile(options_.profile);
  extras.set_checkpoint_prefix(archive_.staging_prefix());
  extras.set_spare_bytes(prepared_->spare_bytes);
  extras.set_handover_bytes(prepared_->handover_bytes);
  if (handover_) *extras.mutable_handover() = *handover_;
  // Two serialized messages, end to end, read as one with the fields of both.
  coordinator.Prepare(prepared_->job.work + extras.SerializeAsString(), prepared_->job.mesh.ranks(),
                      HoldersOf(prepared_->job));
}

bool Generations::HasVerified(Coordinator& coordinator) {
  if (verified_step_ && !coordinator.damage().empty())
    archive_.SetAside(*std::exchange(verified_step_, std::nullopt), coordinator.damage());
  const std::optional<CheckpointSummary> newest = archive_.newest();
  if (!newest || verified_step_) return true;
  verified_step_ = newest->step;
  coordinator.Verify(archive_.FolderOf(newest->step));
  return false;
}

void Generations::Start(Coordinator& coordinator) {
  if (!handover_ && !HasVerified(coordinator)) return;
  const proto::Command::Train start = WhereToStart(coordinator);
  const bool goes_back = !trained_ || start.after_step() < coordinator.status().step;
  if (goes_back) reporter_.RewindTo(start.after_step());
  if (!handover_) NoteSaved();
  const PlannedJob& job = prepared_->job;
  archive_.Expect({.schedule_steps = start.schedule_steps(), .train_samples = job.train_samples},
                  {job.mesh, job.saved}, coordinator.status().steps);
  coordinator.Train(start);
  if (!start.takes_no_step()) Publish(*prepared_);
  if (!start.checkpoint().empty()) {
    reporter_.Say("Resuming from " + start.checkpoint());
  } else if (trained_ && !handover_) {
    reporter_.Say("Starting again from the first step, since the run has no checkpoint yet");
  }
  trained_ = prepared_;
  plans_ahead_at_ = SteadyTime() + kSettlingTime;
}

proto::Command::Train Generations::WhereToStart(const Coordinator& coordinator) {
  const std::optional<CheckpointSummary> newest = archive_.newest();
  const JobStatus& status = coordinator.status();
  if (!schedule_steps_) {
    std::error_code ignored;
    replaces_model_ = std::filesystem::exists(paths_.model(), ignored);
    if (replaces_model_ && !newest) {
      throw BadInput(paths_.folder,
                     " holds a trained model, but no sound checkpoint to go on from");
    }
    schedule_steps_ = newest ? newest->schedule_steps : status.steps;
  }
  proto::Command::Train start;
  start.set_schedule_steps(*schedule_steps_);
  start.set_takes_no_step(takes_no_step_);
  if (const std::optional<double> best = archive_.best_eval_loss()) start.set_best_eval_loss(*best);
  if (handover_) {
    start.set_after_step(handover_->step());
    start.set_is_unsaved(!IsSaved(handover_->step()));
    start.set_saves_first(coordinator.saved_step() > 0 && !IsSaved(coordinator.saved_step()));
    start.set_seconds_since_save(SecondsOf(SteadyTime() - last_saved_));
  } else if (newest) {
    start.set_after_step(newest->step);
    start.set_checkpoint(archive_.FolderOf(newest->step));
    if (newest->eval_loss) start.set_eval_loss(*newest->eval_loss);
  }
  // An evaluation within a block of local steps is of the model that the block began with.
  if (status.eval && (status.eval->step() == start.after_step() ||
                      (handover_ && status.eval->step() > start.after_step())))
    start.set_eval_loss(status.eval->loss());
  return start;
}

// They train on while the next plan is made, and do not stop for one that has no use for more.
void Generations::ConsiderNewcomers(Coordinator& coordinator) {
  if (takes_no_step_ || coordinator.is_stopping()) return;
  const Roster roster = coordinator.Muster();
  const std::shared_ptr<const Arrangement> next = arrangements_.For(roster, roster.staying);
  if (next && next->job.mesh.ranks() > trained().mesh.ranks()) return coordinator.Pause();
  reporter_.Say(absl::StrCat("The layout has no use for more workers, so it leaves ",
                             coordinator.status().standby.size(), " standing by"));
}

void Generations::PlanAhead(const Coordinator& coordinator) {
  if (!plans_ahead_at_ || SteadyTime() < *plans_ahead_at_) return;
  plans_ahead_at_.reset();
  const Roster roster = coordinator.Muster();
  if (roster.staying <= options_.min_workers || arrangements_.first_took() > kLongestPlanningAhead)
    return;
  arrangements_.For(roster, roster.staying - 1);
}

void Generations::Publish(const Arrangement& arrangement) {
  if (std::exchange(published_, &arrangement) == &arrangement) return;
  if (!arrangement.keeps_keys) {
    reporter_.Warn(absl::StrCat("the keys of \"parallel\" do not fit ",
                                Counted(arrangement.job.mesh.ranks(), "worker"),
                                ", so the planner chooses until there are more"));
  }
  reporter_.Say("Layout: " + arrangement.summary);
  if (arrangement.suggestion && !prepared_) reporter_.Say(*arrangement.suggestion);
  try {
    ReplaceFile(paths_.plan(), arrangement.json);
  } catch (const Error& error) {
    if (!prepared_) throw;
    reporter_.Warn(error.what());
  }
}

}  // namespace lockstep
