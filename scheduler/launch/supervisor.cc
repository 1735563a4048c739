#include "scheduler/launch/supervisor.h"

#include <utility>

#include "engine/formats/safetensors.h"
#include "scheduler/report/log.h"

namespace lockstep {
namespace {

using Stage = Coordinator::Stage;

CoordinatorOptions WithAddress(CoordinatorOptions options, const std::string& address) {
  options.address = address;
  return options;
}

}  // namespace

Supervisor::Supervisor(CoordinatorOptions options, const EventWaiter& waiter,
                       LocalLauncher& launcher, Reporter& reporter)
    : waiter_(waiter),
      launcher_(launcher),
      reporter_(reporter),
      token_(RandomToken()),
      server_(token_, [&waiter] { waiter.Wake(); }),
      coordinator_(WithAddress(std::move(options), server_.address()), SteadyTime, server_,
                   reporter) {}

Outcome Supervisor::Run(const std::vector<ModelTensor>& tensors, const std::string& model_path) {
  try {
    LogInfo("listening on " + server_.address());
    launcher_.Start(server_.address(), token_);
    reporter_.Refresh(coordinator_.status());
    ServeWhile([&] { return coordinator_.stage() < Stage::kTrained; });
    if (coordinator_.stage() == Stage::kTrained) Save(tensors, model_path);
    coordinator_.Complete();
  } catch (const Error& error) {
    coordinator_.Fail(error);
  }
  ServeWhile([&] { return coordinator_.stage() != Stage::kOver; });
  launcher_.KillAll();

  Outcome outcome = coordinator_.outcome();
  try {
    reporter_.Finish(coordinator_.status());
  } catch (const Error& error) {
    if (outcome.state == JobState::kDone) throw;
    reporter_.Warn(error.what());  // The first cause matters more.
  }
  return outcome;
}

void Supervisor::ServeWhile(const std::function<bool()>& condition) {
  while (condition()) {
    waiter_.Wait(coordinator_.tick_interval());
    for (const Incoming& incoming : server_.Take()) {
      if (incoming.report) {
        coordinator_.OnReport(incoming.from, *incoming.report);
      } else {
        coordinator_.OnDisconnect(incoming.from);
      }
    }
    for (const WorkerExit& exit : launcher_.TakeExits()) {
      coordinator_.OnExit(exit.slot, exit.host, exit.pid, exit.how);
    }
    // After the exits: a signal to the whole process group is known by the time that they are.
    if (const int signal = EventWaiter::StopSignal(); signal != 0) {
      coordinator_.Stop(signal, DescribeSignal(signal));
    }
    coordinator_.Tick();
    // The final state is written only once the workers are gone.
    if (coordinator_.stage() != Stage::kOver) reporter_.Refresh(coordinator_.status());
  }
}

void Supervisor::Save(const std::vector<ModelTensor>& tensors, const std::string& path) {
  std::vector<NamedTensorType> types;
  types.reserve(tensors.size());
  for (const ModelTensor& tensor : tensors) types.push_back({tensor.name, tensor.type});
  WriteSafetensors(path, std::move(types),
                   [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
                     coordinator_.ReadState(name, offset, to);
                     ServeWhile([&] { return coordinator_.reading(); });
                     if (coordinator_.stage() != Stage::kTrained) {
                       throw Error(ErrorKind::kAborted, "the job ended before it was saved");
                     }
                   });
}

}  // namespace lockstep
