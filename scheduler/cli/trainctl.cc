#include <gflags/gflags.h>

#include <iostream>

#include "scheduler/cli/command.h"
#include "scheduler/launch/launch.h"

DEFINE_bool(fresh, false,
            "Move a run that is in the way to OUTPUT.old-N, and train from the start");

namespace lockstep {
namespace {

constexpr CommandSpec kTrainctl = {.name = "trainctl",
                                   .usage = R"(Usage: trainctl launch JOB [KEY=VALUE...] [--fresh]

Checks the job file JOB, and trains it on this machine. Each KEY is a dotted key of
the job file, and VALUE is YAML that replaces it, as in optimizer.lr=3e-4.

Exit codes: 0 done, 1 the job failed, 2 bad job, flags or data, 75 gave up waiting
for workers, 128+N stopped by signal N.
)",
                                   .flags_file = __FILE__};

int Trainctl(const std::vector<std::string>& operands) {
  if (operands.empty()) throw BadInput("no command was given. See trainctl --help");
  if (operands[0] != "launch") {
    throw BadInput("unknown command \"", operands[0], "\". See trainctl --help");
  }
  if (operands.size() < 2) {
    throw BadInput("launch needs a job file: trainctl launch JOB [KEY=VALUE...]");
  }
  const Outcome outcome = Launch({.job_file = operands[1],
                                  .overrides = {operands.begin() + 2, operands.end()},
                                  .fresh = FLAGS_fresh});
  if (outcome.state == JobState::kDone) return 0;
  std::cerr << "trainctl: " << outcome.message << '\n';
  return outcome.state == JobState::kStopped ? 128 + outcome.signal : ExitCodeOf(outcome.kind);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::RunCommand(lockstep::kTrainctl, {argv + 1, argv + argc}, lockstep::Trainctl);
}
