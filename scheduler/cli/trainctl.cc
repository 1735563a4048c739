#include <gflags/gflags.h>

#include <algorithm>
#include <iostream>

#include "scheduler/cli/command.h"
#include "scheduler/doctor/findings_text.h"
#include "scheduler/launch/launch.h"

DEFINE_bool(fresh, false,
            "launch: move a run that is in the way to OUTPUT.old-N, and train from the start");
DEFINE_bool(full, false, "doctor: run every case of every kernel, which takes minutes");
DEFINE_bool(json, false, "doctor: print JSON");
DEFINE_string(only, "", "doctor: check one device, back end or kernel, as in cuda or cuda/Matmul");

namespace lockstep {
namespace {

constexpr CommandSpec kTrainctl = {.name = "trainctl",
                                   .usage = R"(Usage: trainctl launch JOB [KEY=VALUE...] [--fresh]
       trainctl doctor [--full] [--only NAME] [--json]

launch checks the job file JOB, and trains it on this machine. Each KEY is a dotted
key of the job file, and VALUE is YAML that replaces it, as in optimizer.lr=3e-4.

doctor lists this machine's devices and back ends, says why any is missing, and
checks the others against the reference kernels.

Exit codes: 0 done, 1 the job or a check failed, 2 bad job, flags or data, 75 gave
up waiting for workers, 128+N stopped by signal N.
)",
                                   .flags_file = __FILE__};

void RefuseFlags(std::string_view command, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) {
    if (gflags::GetCommandLineFlagInfoOrDie(flag).is_default) continue;
    throw BadInput(command, " does not take --", flag, ". See trainctl --help");
  }
}

int LaunchCommand(const std::vector<std::string>& operands) {
  RefuseFlags("launch", {"full", "json", "only"});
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

int DoctorCommand(const std::vector<std::string>& operands) {
  RefuseFlags("doctor", {"fresh"});
  if (operands.size() > 1) throw BadInput("doctor takes only flags, not \"", operands[1], "\"");
  const std::vector<Finding> findings =
      Examine({FLAGS_full, FLAGS_only}, [](const Finding& finding) {
        if (!FLAGS_json) std::cout << ToText(finding) << std::flush;
      });
  if (FLAGS_json) std::cout << ToJson(findings);
  return std::any_of(findings.begin(), findings.end(), std::mem_fn(&Finding::failed)) ? 1 : 0;
}

int Trainctl(const std::vector<std::string>& operands) {
  if (operands.empty()) throw BadInput("no command was given. See trainctl --help");
  if (operands[0] == "launch") return LaunchCommand(operands);
  if (operands[0] == "doctor") return DoctorCommand(operands);
  throw BadInput("unknown command \"", operands[0], "\". See trainctl --help");
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::RunCommand(lockstep::kTrainctl, {argv + 1, argv + argc}, lockstep::Trainctl);
}
