#include "scheduler/launch/detach.h"

#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/signals.h"
#include "kernels/base/os/terminal.h"
#include "scheduler/host/environment.h"

namespace lockstep {
namespace {

constexpr const char* kWaitingParentVariable = "LOCKSTEP_DETACHING_FROM";
constexpr int kHasStarted = SIGUSR1;

}  // namespace

int RunDetached(const std::vector<std::string>& arguments) {
  const EventWaiter waiter;
  SpawnOptions options = {.command = {ExecutablePath()},
                          .environment = {{kWaitingParentVariable, absl::StrCat(ProcessId())}},
                          .detached = true};
  options.command.insert(options.command.end(), arguments.begin(), arguments.end());
  ChildProcess launch(options);
  for (bool was_passed_on = false;; waiter.Wait(std::chrono::minutes(1))) {
    const std::optional<ExitStatus> status = launch.Poll();
    const int signal = EventWaiter::StopSignal();
    if (signal == kHasStarted) {
      launch.Disown();
      return 0;
    }
    if (status) return status->signal != 0 ? 128 + status->signal : status->code;
    if (signal != 0 && !std::exchange(was_passed_on, true)) launch.Signal(signal);
  }
}

std::optional<int> WaitingParent() { return NumberInEnvironment(kWaitingParentVariable); }

void LeaveParent(int parent, const std::string& log) {
  LeaveStandardStreams(log);
  SignalParent(parent, kHasStarted);
}

}  // namespace lockstep
