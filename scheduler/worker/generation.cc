#include "scheduler/worker/generation.h"

#include <new>
#include <utility>

#include "kernels/base/os/process.h"
#include "scheduler/planner/survey.h"
#include "scheduler/report/log.h"
#include "scheduler/worker/parse.h"
#include "scheduler/worker/trainer.h"

namespace lockstep {

Generation::Generation(int64_t number, Uplink& uplink)
    : number_(number),
      uplink_(uplink),
      store_(uplink),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Generation::~Generation() { store_.Abort(); }

void Generation::Accept(proto::Command command) {
  if (command.has_store_value()) {
    store_.Deliver(command.store_value());
    return;
  }
  if (command.has_stop()) {
    vote_.request_stop();
    return;
  }
  const std::scoped_lock lock(mutex_);
  commands_.push_back(std::move(command));
  arrived_.notify_one();
}

void Generation::Run(const std::stop_token& stop) {
  try {
    while (true) {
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
    WorkerLog().Info(absl::StrCat("generation ", number_, ": rank ", place.rank(), " of ",
                                  place.workers(), ", device ", place.device(), ", threads ",
                                  place.threads(), ", ", place.transport(), " at ",
                                  place.address()));
    if (place.has_survey()) return Survey(place);
    trainer_ =
        std::make_unique<Trainer>(ParseFromCoordinator<proto::Work>(std::exchange(work_, {})),
                                  place, number_, store_, uplink_);
    WorkerLog().Info("ready");
    report.mutable_ready();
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

proto::Report Generation::Train(const proto::Command::Train& start, const std::stop_token& stop) {
  trainer_->StartFrom(start);
  if (start.after_step() > 0) WorkerLog().Info("loaded " + start.checkpoint());
  proto::Report report;
  if (const auto [last_step, diverged] = trainer_->Train(stop, vote_.get_token()); diverged) {
    WorkerLog().Error(
        absl::StrCat("step ", diverged->step(), " is not finite, and was not applied"));
    *report.mutable_diverged()->mutable_step() = *diverged;
  } else {
    WorkerLog().Info(absl::StrCat("finished its last step, ", last_step));
    report.mutable_trained()->set_step(last_step);
  }
  return report;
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
