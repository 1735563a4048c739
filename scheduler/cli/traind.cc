#include <gflags/gflags.h>

#include <cstdlib>
#include <optional>

#include "absl/strings/numbers.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/signals.h"
#include "kernels/base/os/threads.h"
#include "scheduler/cli/command.h"
#include "scheduler/report/log.h"
#include "scheduler/rpc/client.h"
#include "scheduler/worker/environment.h"
#include "scheduler/worker/worker.h"

DEFINE_string(join, "", "The coordinator's address, as HOST:PORT");

namespace lockstep {
namespace {

constexpr CommandSpec kTraind = {.name = "traind",
                                 .usage = R"(Usage: traind --join ADDRESS

One worker of a running job. trainctl launch starts these itself, and hands them
the job's token in LOCKSTEP_TOKEN.
)",
                                 .flags_file = __FILE__};

std::optional<int> NumberInEnvironment(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr) return std::nullopt;
  int number = 0;
  if (!absl::SimpleAtoi(text, &number)) throw BadInput(name, " is not a number: \"", text, "\"");
  return number;
}

std::string TokenInEnvironment() {
  const char* text = std::getenv(kTokenVariable);
  std::string token = text == nullptr ? "" : text;
  if (token.empty() || token.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw BadInput(kTokenVariable, " must hold the job's token. trainctl launch sets it for the ",
                   "workers that it starts");
  }
  return token;
}

int Traind(const std::vector<std::string>& operands) {
  if (const std::optional<int> parent = NumberInEnvironment(kParentVariable)) {
    DieWithParent(*parent);
    IgnoreTerminalSignals();  // The parent gets them too, and collects the last metrics first.
  }
  if (FLAGS_join.empty() || !operands.empty()) throw BadInput("usage: traind --join ADDRESS");
  FlushDenormalsToZero();  // The momentum of a dead unit decays into them, and would stay there.
  LogToStandardError();
  LogInfo(absl::StrCat("pid ", ProcessId(), " on ", HostName(), " is joining ", FLAGS_join));
  const std::unique_ptr<WorkerChannel> channel = DialCoordinator(FLAGS_join, TokenInEnvironment());
  Worker worker(*channel, NumberInEnvironment(kSlotVariable));
  // Both ways out skip the worker's destructor, which would wait for a step that nobody wants.
  try {
    worker.Serve();
  } catch (const Error& error) {
    LogError(error.what());
    ExitNow(ExitCodeOf(error.kind()));
  }
  ExitNow(0);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::RunCommand(lockstep::kTraind, {argv + 1, argv + argc}, lockstep::Traind);
}
