#include "scheduler/worker/worker.h"

#include <utility>

#include "kernels/base/error.h"
#include "scheduler/report/log.h"

namespace lockstep {

Worker::Worker(WorkerChannel& channel, const proto::Report::Hello& hello)
    : channel_(channel), uplink_(channel) {
  proto::Report report;
  *report.mutable_hello() = hello;
  uplink_.Send(std::move(report));
}

proto::Command::Dismiss Worker::Serve() {
  for (proto::Command command; channel_.Read(command);) {
    if (command.has_dismiss()) {
      proto::Command::Dismiss dismissal = command.dismiss();
      WorkerLog().Info("dismissed");
      uplink_.Close();
      // Leaving before the coordinator ends the call could lose the last reports.
      while (channel_.Read(command)) {
      }
      if (dismissal.refusal().empty()) return dismissal;
      throw Failure("the coordinator refused this worker: ", dismissal.refusal());
    }
    if (!generation_ || command.generation() > generation_->number()) {
      generation_.reset();
      generation_ = std::make_unique<Generation>(command.generation(), belongings_, uplink_);
    }
    if (command.generation() == generation_->number()) {
      generation_->Accept(std::exchange(command, {}));
    }
  }
  uplink_.Close();
  throw channel_.WhyEnded();
}

}  // namespace lockstep
