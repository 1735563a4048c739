#include "scheduler/worker/generation.h"

#include <new>
#include <utility>

#include "kernels/base/os/process.h"
#include "scheduler/planner/survey.h"
#include "scheduler/report/log.h"
#include "scheduler/worker/parse.h"
#include "scheduler/worker/trainer.h"

namespace lockstep {

Generation::Generation(int64_t number, Belongings& belongings, Uplink& uplink)
    : number_(number),
      belongings_(belongings),
      uplink_(uplink),
      store_(uplink),
      thread_([this](const std::stop_token& end) { Run(end); }) {}

Generation::~Generation() {
  store_.Abort();
  abort_.request_stop();
}

void Generation::Accept(proto::Command command) {
  if (command.has_store_value()) {
    store_.Deliver(command.store_value());
    return;
  }
  if (command.has_stop()) {
    (command.stop().is_pause() ? pause_vote_ : stop_vote_).request_stop();
    return;
  }
  if (command.has_halt()) {
    store_.Abort();
    abort_.request_stop();
  }
  const std::scoped_lock lock(mutex_);
  if (command.has_halt()) {
    halt_ = command.halt();
  } else {
    commands_.push_back(std::move(command));
  }
  arrived_.notify_one();
}

void Generation::Run(const std::stop_token& end) {
  uplink_.Enter(number_);
  Obey(abort_.get_token());
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, end, [this] { return halt_.has_value(); });
  const std::optional<proto::Command::Halt> halt = halt_;
  lock.unlock();
  if (halt) Halt(*halt);
}

void Generation::Obey(const std::stop_token& stop) {
  try {
    while (!stop.stop_requested()) {
      std::unique_lock lock(mutex_);
      if (!arrived_.wait(lock, stop, [this] { return !commands_.empty(); })) return;
      const proto::Command command = std::move(commands_.front());
      commands_.pop_front();
      lock.unlock();
      Execute(command, stop);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kAborted) return;
    ReportFailure(error.what(), error.kind() == ErrorKind::kBadInput);
  } catch (const std::bad_alloc&) {
    ReportFailure("out of memory. A smaller cluster.memory makes the planner use less", false);
  } catch (const std::exception& error) {
    ReportFailure(error.what(), false);
  }
}

void Generation::Execute(const proto::Command& command, const std::stop_token& stop) {
  proto::Report report;
  if (command.has_work_chunk()) {
    work_ += command.work_chunk();
    return;
  }
  if (command.has_prepare()) {
    const proto::Command::Prepare& place = command.prepare();
    uplink_.Enter(number_, std::chrono::milliseconds(place.heartbeat_milliseconds()));
    const std::string role = place.rank() < place.workers()
                                 ? absl::StrCat("rank ", place.rank(), " of ", place.workers())
                                 : "standing by";
    WorkerLog().Info(absl::StrCat("generation ", number_, ": ", role, ", device ", place.device(),
                                  ", threads ", place.threads(), ", ", place.transport(), " at ",
                                  place.address()));
    if (place.has_survey()) return Survey(place);
    Prepare(place, stop);
    report.mutable_ready();
  } else if (arrival_ && !trainer_ && command.has_train()) {
    return arrival_->Commit();
  } else if (!trainer_) {
    throw Failure("the coordinator sent a command before the work");
  } else if (command.has_read_state()) {
    report.set_state(trainer_->ReadState(command.read_state()));
  } else if (command.has_verify()) {
    report.set_verified(trainer_->Verify(command.verify()));
  } else {
    report = Train(command.train(), stop);
  }
  uplink_.Send(std::move(report));
}

void Generation::Prepare(const proto::Command::Prepare& place, const std::stop_token& stop) {
  arrival_ = std::make_unique<Arrival>(ParseFromCoordinator<proto::Work>(std::exchange(work_, {})),
                                       place, number_, belongings_, store_, uplink_, stop);
  if (place.rank() < place.workers()) {
    trainer_ = std::make_unique<Trainer>(*arrival_, uplink_);
  } else {
    arrival_->StandBy();
  }
  WorkerLog().Info("ready");
}

proto::Report Generation::Train(const proto::Command::Train& start, const std::stop_token& stop) {
  arrival_->Commit();
  trainer_->StartFrom(start);
  if (!start.checkpoint().empty()) WorkerLog().Info("loaded " + start.checkpoint());
  proto::Report report;
  const auto [last_step, is_unsaved, diverged] =
      trainer_->Train(stop, {stop_vote_.get_token(), pause_vote_.get_token()});
  if (diverged) {
    WorkerLog().Error(
        absl::StrCat("step ", diverged->step(), " is not finite, and was not applied"));
    *report.mutable_diverged()->mutable_step() = *diverged;
  } else {
    WorkerLog().Info(absl::StrCat("finished its last step, ", last_step));
    report.mutable_trained()->set_step(last_step);
    report.mutable_trained()->set_is_unsaved(is_unsaved);
  }
  return report;
}

// A generation that was never told to train leaves the state of the one before it.
void Generation::Halt(const proto::Command::Halt& halt) {
  proto::Report report;
  proto::Report::Halted& halted = *report.mutable_halted();
  if (halt.kept_generation() == number_) belongings_.state.reset();
  if (halt.kept_generation() == number_ && trainer_) {
    halted.set_saved_step(trainer_->saved_step());
    try {
      belongings_.state = trainer_->Settle(halt.reported_step());
    } catch (const std::exception& error) {
      halted.set_damage(error.what());
    }
  }
  trainer_.reset();
  arrival_.reset();
  if (belongings_.state) halted.set_step(belongings_.state->step());
  WorkerLog().Info(
      absl::StrCat("left generation ", number_,
                   halted.has_step() ? absl::StrCat(" after step ", halted.step()) : ""));
  uplink_.Send(std::move(report));
}

void Generation::Survey(const proto::Command::Prepare& place) {
  const proto::Machine machine = MeasureWorker(place, absl::StrCat("generation-", number_), store_);
  WorkerLog().Info("measured its rates");
  ResetPeakResidentBytes();  // The peak that is reported is the job's own.
  proto::Report report;
  report.set_surveyed(machine.SerializeAsString());
  uplink_.Send(std::move(report));
}

void Generation::ReportFailure(const std::string& message, bool bad_input) {
  WorkerLog().Error(message);
  proto::Report report;
  report.mutable_failed()->set_message(message);
  report.mutable_failed()->set_bad_input(bad_input);
  uplink_.Send(std::move(report));
}

}  // namespace lockstep
