#include "scheduler/worker/worker.h"

#include <utility>

#include "kernels/base/error.h"
#include "kernels/base/os/process.h"
#include "scheduler/report/log.h"

namespace lockstep {

Worker::Worker(WorkerChannel& channel, std::optional<int> slot)
    : channel_(channel), uplink_(channel) {
  proto::Report report;
  proto::Report::Hello& hello = *report.mutable_hello();
  if (slot) hello.set_slot(*slot);
  hello.set_host(HostName());
  hello.set_pid(ProcessId());
  uplink_.Send(std::move(report));
}

void Worker::Serve() {
  for (proto::Command command; channel_.Read(command);) {
    if (command.has_dismiss()) {
      const std::string refusal = command.dismiss().refusal();
      LogInfo("dismissed");
      uplink_.Close();
      // Leaving before the coordinator ends the call could lose the last reports.
      while (channel_.Read(command)) {
      }
      if (!refusal.empty()) throw Failure("the coordinator refused this worker: ", refusal);
      return;
    }
    if (!generation_ || command.generation() > generation_->number()) {
      generation_.reset();
      generation_ = std::make_unique<Generation>(command.generation(), uplink_);
    }
    if (command.generation() == generation_->number()) {
      generation_->Accept(std::exchange(command, {}));
    }
  }
  uplink_.Close();
  channel_.ThrowEnd();
}

}  // namespace lockstep
