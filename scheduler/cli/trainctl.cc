#include <gflags/gflags.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>

#include "absl/strings/str_split.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/terminal.h"
#include "scheduler/cli/build.h"
#include "scheduler/cli/command.h"
#include "scheduler/cli/samples_json.h"
#include "scheduler/doctor/findings_text.h"
#include "scheduler/launch/detach.h"
#include "scheduler/launch/follower.h"
#include "scheduler/launch/show_plan.h"
#include "scheduler/render/render.h"
#include "scheduler/report/progress.h"
#include "scheduler/report/run_json.h"
#include "scheduler/results/commands.h"
#include "scheduler/rpc/certificates.h"
#include "scheduler/watch/watch.h"

DEFINE_bool(fresh, false,
            "launch: move a run that is in the way to OUTPUT.old-N, and train from the start");
DEFINE_bool(allow_change, false,
            "launch: resume a run with new values for the optimizer and the schedule");
DEFINE_bool(detach, false, "launch: return once the job is training, and leave it running");
DEFINE_bool(profile, false,
            "launch: time every kernel, print where a step goes, and write a trace");
DEFINE_bool(follow, false, "logs: go on printing until the run ends");
DEFINE_bool(json, false, "plan, status, wait, stop, eval, generate, doctor: print JSON");
DEFINE_bool(dot, false, "plan: draw the partitioned graph, for Graphviz");
DEFINE_string(cluster, "", "plan: a file that describes the workers, in place of those at hand");
DEFINE_string(for, "", "render: kubernetes or slurm");
DEFINE_int32(nodes, 0, "render: pods or Slurm nodes; by default as many as cluster.workers needs");
DEFINE_int32(gpus_per_node, 0, "render: GPUs, and so workers, on each node; with none, one worker");
DEFINE_string(grace, "2m", "render: the time from the warning signal to the kill; by default 2m");
DEFINE_string(image, "", "render for kubernetes: the container image");
DEFINE_string(volume, "",
              "render for kubernetes: CLAIM:PATH, the shared volume for the data and the run");
DEFINE_string(env_from, "",
              "render for kubernetes: a Secret to take variables from; may be repeated");
DEFINE_string(sbatch, "", "render for slurm: one more of sbatch's options; may be repeated");
DEFINE_string(step, "",
              "eval, generate, export: a checkpoint's step, or best; by default the last");
DEFINE_string(prompt, "", "generate: the text to go on from, or the user's message");
DEFINE_bool(chat, false,
            "generate: use the chat template; the default if the run trained on messages");
DEFINE_bool(raw, false, "generate: do not use the chat template");
DEFINE_int32(max_tokens, 128, "generate: the most new tokens; by default 128");
DEFINE_double(temperature, 0, "generate: above 0, draw tokens at random; by default the likeliest");
DEFINE_double(top_p, 1, "generate: draw only from the likeliest tokens that make up this much");
DEFINE_uint64(seed, 0, "generate: fixes the draws");
DEFINE_string(to, "", "export: hf, for transformers and PEFT, or onnx");
DEFINE_string(out, "", "export: the folder or the file to make");
DEFINE_bool(merge, false, "export: add a LoRA run's adapters into its model's weights");
DEFINE_bool(full, false, "doctor: run every case of every kernel, which takes minutes");
DEFINE_string(only, "", "doctor: check one device, back end or kernel, as in mps or cuda/Matmul");
DEFINE_bool(own_loss, false, "");  // Of samples, which is internal.

namespace lockstep {
namespace {

constexpr CommandSpec kTrainctl = {
    .name = "trainctl",
    .usage = R"(Usage: trainctl launch JOB [KEY=VALUE...] [--fresh | --allow-change] [--detach]
                       [--profile]
       trainctl plan JOB [KEY=VALUE...] [--cluster FILE] [--json | --dot]
       trainctl status RUN | logs RUN [--follow] | wait RUN | stop RUN
       trainctl eval RUN [KEY=VALUE...] [--step N|best] [--json]
       trainctl generate RUN --prompt TEXT [--step N|best] [FLAG...]
       trainctl export RUN --to hf --out FOLDER [--merge] [--step N|best]
       trainctl export RUN --to onnx --out FILE [--step N|best]
       trainctl render JOB [KEY=VALUE...] --for kubernetes|slurm [FLAG...]
       trainctl certs DIR
       trainctl doctor [--full] [--only NAME] [--json]

launch checks the job file JOB, and trains it: on this machine, on the daemons of
cluster.hosts, or as the processes of mpirun or srun. Each KEY is a dotted key of
the job file, and VALUE is YAML that replaces it, as in optimizer.lr=3e-4.
Launching the same job again resumes it from its last checkpoint.

plan shows how a launch would split the job, and the memory and time that it
predicts. It starts no worker.

status, logs, wait and stop take a run directory. wait exits with the run's code.
stop saves and ends the job after a step that all its workers agree on.

eval, generate and export use a run's weights, even while it trains. eval reads
the job's data.eval, or the one given, as in data.eval=held-out.jsonl.

render prints Kubernetes manifests or a Slurm batch script for a job.

certs makes the certificates of a new cluster, for --tls-dir and cluster.tls_dir.

doctor lists this machine's devices and back ends, says why any is missing, and
checks the others against the reference kernels.

Exit codes: 0 done, 1 the job or a check failed, 2 bad job, flags or data, 75 gave
up waiting for workers, 128+N stopped by signal N.
)",
    .flags_file = __FILE__};

void AllowFlags(const CommandLine& line, std::string_view command, std::string_view allowed) {
  const std::vector<std::string_view> names = absl::StrSplit(allowed, ' ');
  for (const auto& [flag, values] : line.flags) {
    if (std::ranges::count(names, flag) == 0)
      throw BadInput(command, " does not take --", flag, ". See trainctl --help");
  }
}

const std::string& JobFile(const CommandLine& line) {
  if (line.operands.size() < 2)
    throw BadInput(line.operands[0], " needs a job file: trainctl ", line.operands[0],
                   " JOB [KEY=VALUE...]");
  return line.operands[1];
}

std::vector<std::string> Overrides(const CommandLine& line) {
  return {line.operands.begin() + 2, line.operands.end()};
}

const std::string& Folder(const CommandLine& line, std::string_view what) {
  if (line.operands.size() != 2 || line.operands[1].empty())
    throw BadInput(line.operands[0], " takes ", what, ". See trainctl --help");
  return line.operands[1];
}

RunPaths RunOf(const CommandLine& line) { return {Folder(line, "one run directory")}; }

int LaunchCommand(const CommandLine& line) {
  const LaunchRequest request = {JobFile(line),
                                 Overrides(line),
                                 FLAGS_fresh,
                                 BuildName(),
                                 FLAGS_detach ? WaitingParent() : std::nullopt,
                                 FLAGS_profile,
                                 FLAGS_allow_change};
  const std::optional<Rank> rank = DetectRank(HasControllingTerminal());
  if (FLAGS_detach && rank)
    throw BadInput("--detach cannot be used under ", rank->launcher,
                   ", which ends a job with its processes");
  if (FLAGS_detach && !request.waiting_parent) return RunDetached(line.arguments);
  if (rank && rank->index > 0) return Follow(request, *rank);
  const auto tell = [](const Outcome& outcome) {
    if (outcome.state != JobState::kDone) std::cerr << "trainctl: " + outcome.message + "\n";
  };
  return Launch(request, rank, tell).exit_code();
}

int PlanCommand(const CommandLine& line) {
  using Form = PlanRequest::Form;
  if (FLAGS_json && FLAGS_dot) throw BadInput("give --json or --dot, not both");
  if (line.flags.contains("cluster") && FLAGS_cluster.empty())
    throw BadInput("--cluster needs a file");
  const Form form = FLAGS_json ? Form::kJson : Form::kText;
  const ShownPlan plan = ShowPlan(
      {JobFile(line), Overrides(line), FLAGS_cluster, FLAGS_dot ? Form::kDot : form, BuildName()});
  for (const std::string& warning : plan.warnings) std::cerr << "warning: " << warning << '\n';
  if (!(std::cout << plan.text << std::flush)) throw Failure("cannot write to stdout");
  return 0;
}

// Tells a library what to trace its model on.
int SamplesCommand(const CommandLine& line) {
  std::cout << SamplesJson(DescribeSamples(JobFile(line), Overrides(line), FLAGS_own_loss));
  return 0;
}

int StatusCommand(const CommandLine& line) {
  const JobStatus status = InspectRun(RunOf(line)).status;
  std::cout << (FLAGS_json ? StatusJson(status) : StatusText(status));
  return 0;
}

int LogsCommand(const CommandLine& line) {
  PrintLogs(RunOf(line), FLAGS_follow, std::cout);
  return 0;
}

void PrintEnd(const JobStatus& status) {
  std::cout << (FLAGS_json ? StatusJson(status) : Summary(status) + "\n");
}

int WaitCommand(const CommandLine& line) {
  const JobStatus status = AwaitEnd(RunOf(line));
  PrintEnd(status);
  return status.exit_code.value_or(status.state == JobState::kDone ? 0 : 1);
}

int StopCommand(const CommandLine& line) {
  PrintEnd(StopRun(RunOf(line)));
  return 0;
}

RunChoice RunChoiceOf(const CommandLine& line) {
  if (line.operands.size() < 2 || line.operands[1].empty())
    throw BadInput(line.operands[0], " takes a run directory. See trainctl --help");
  if (line.flags.contains("step") && FLAGS_step.empty())
    throw BadInput("--step needs a number, or best");
  return {line.operands[1], FLAGS_step, Overrides(line)};
}

int EvalCommand(const CommandLine& line) {
  const Evaluation result = EvaluateRun(RunChoiceOf(line));
  for (const std::string& note : result.notes) std::cerr << "note: " << note << '\n';
  proto::Metrics metrics;
  *metrics.mutable_eval() = result.metrics;
  std::cout << (FLAGS_json ? MetricsLine(metrics, 1) : EvalText(result.metrics) + "\n");
  return 0;
}

int GenerateCommand(const CommandLine& line) {
  if (!line.flags.contains("prompt")) throw BadInput("generate needs --prompt TEXT");
  if (FLAGS_chat && FLAGS_raw) throw BadInput("give --chat or --raw, not both");
  if (FLAGS_max_tokens < 1) throw BadInput("--max-tokens must be at least 1");
  if (!std::isfinite(FLAGS_temperature) || FLAGS_temperature < 0)
    throw BadInput("--temperature must be 0 or more");
  if (std::isnan(FLAGS_top_p) || FLAGS_top_p <= 0 || FLAGS_top_p > 1)
    throw BadInput("--top-p must be above 0, and at most 1");
  const Prompt prompt = {FLAGS_prompt,
                         FLAGS_chat || FLAGS_raw ? std::optional(FLAGS_chat) : std::nullopt,
                         FLAGS_max_tokens,
                         {FLAGS_temperature, FLAGS_top_p, FLAGS_seed}};
  std::string text;
  std::vector<int32_t> tokens;
  GenerateFromRun(RunChoiceOf(line), prompt, [&](int32_t token, const std::string& more) {
    tokens.push_back(token);
    text += more;
    if (!FLAGS_json && !(std::cout << more << std::flush)) throw Failure("cannot write to stdout");
  });
  std::cout << (FLAGS_json ? GeneratedJson(text, tokens) : "\n");
  return 0;
}

int ExportCommand(const CommandLine& line) {
  if ((FLAGS_to != "hf" && FLAGS_to != "onnx") || FLAGS_out.empty())
    throw BadInput("export needs --to hf and --out FOLDER, or --to onnx and --out FILE");
  if (FLAGS_to == "onnx") {
    AllowFlags(line, "export --to onnx", "step to out");
    std::cout << ExportForOnnx(RunChoiceOf(line), FLAGS_out) << '\n';
    return 0;
  }
  std::cout << ExportForTransformers(RunChoiceOf(line), FLAGS_out, FLAGS_merge) << '\n';
  return 0;
}

int RenderCommand(const CommandLine& line) {
  const auto all = [&](const char* flag) {
    return line.flags.contains(flag) ? line.flags.at(flag) : std::vector<std::string>();
  };
  const RenderRequest request = {
      .job_file = JobFile(line),
      .overrides = Overrides(line),
      .nodes = line.flags.contains("nodes") ? std::optional(FLAGS_nodes) : std::nullopt,
      .gpus_per_node = FLAGS_gpus_per_node,
      .grace = FLAGS_grace,
      .image = FLAGS_image,
      .volume = FLAGS_volume,
      .env_from = all("env-from"),
      .sbatch = all("sbatch"),
      .trainctl = ExecutablePath()};
  const bool for_slurm = FLAGS_for == "slurm";
  if (!for_slurm && FLAGS_for != "kubernetes")
    throw BadInput("render needs --for kubernetes or --for slurm");
  if (all("volume").size() > 1) throw BadInput("render takes one --volume");
  AllowFlags(line, "render --for " + FLAGS_for,
             absl::StrCat("for nodes gpus-per-node grace ",
                          for_slurm ? "sbatch" : "image volume env-from"));
  const Rendering rendering = for_slurm ? RenderForSlurm(request) : RenderForKubernetes(request);
  for (const std::string& warning : rendering.warnings) std::cerr << "warning: " << warning << '\n';
  if (!(std::cout << rendering.text << std::flush)) throw Failure("cannot write to stdout");
  return 0;
}

int CertsCommand(const CommandLine& line) {
  const std::string& folder = Folder(line, "one folder to make");
  MakeCertificates(folder);
  std::cout << "Made a cluster's certificates in " << folder
            << ". Copy the folder to each host, for traind --tls-dir "
               "and cluster.tls_dir.\nWhoever can read it can run jobs on those hosts.\n";
  return 0;
}

int DoctorCommand(const CommandLine& line) {
  if (line.operands.size() > 1)
    throw BadInput("doctor takes only flags, not \"", line.operands[1], "\"");
  const std::vector<Finding> findings =
      Examine({FLAGS_full, FLAGS_only}, [](const Finding& finding) {
        if (!FLAGS_json) std::cout << ToText(finding) << std::flush;
      });
  if (FLAGS_json) std::cout << ToJson(findings);
  return std::any_of(findings.begin(), findings.end(), std::mem_fn(&Finding::failed)) ? 1 : 0;
}

struct Subcommand {
  std::string_view name;
  std::string_view flags;
  int (*run)(const CommandLine&);
};

constexpr std::array kSubcommands = {
    Subcommand{"launch", "fresh allow-change detach profile", LaunchCommand},
    Subcommand{"plan", "json dot cluster", PlanCommand},
    Subcommand{"samples", "own-loss", SamplesCommand},
    Subcommand{"status", "json", StatusCommand},
    Subcommand{"logs", "follow", LogsCommand},
    Subcommand{"wait", "json", WaitCommand},
    Subcommand{"stop", "json", StopCommand},
    Subcommand{"eval", "step json", EvalCommand},
    Subcommand{"generate", "step json prompt chat raw max-tokens temperature top-p seed",
               GenerateCommand},
    Subcommand{"export", "step to out merge", ExportCommand},
    Subcommand{"render", "for nodes gpus-per-node grace image volume env-from sbatch",
               RenderCommand},
    Subcommand{"certs", "", CertsCommand},
    Subcommand{"doctor", "full only json", DoctorCommand},
};

int Trainctl(const CommandLine& line) {
  if (line.operands.empty()) throw BadInput("no command was given. See trainctl --help");
  const auto* command = std::ranges::find(kSubcommands, line.operands[0], &Subcommand::name);
  if (command == kSubcommands.end())
    throw BadInput("unknown command \"", line.operands[0], "\". See trainctl --help");
  AllowFlags(line, command->name, command->flags);
  return command->run(line);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::RunCommand(lockstep::kTrainctl, {argv + 1, argv + argc}, lockstep::Trainctl);
}
