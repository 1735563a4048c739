#include <gflags/gflags.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/str_split.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/terminal.h"
#include "scheduler/cli/build.h"
#include "scheduler/cli/command.h"
#include "scheduler/cli/completion.h"
#include "scheduler/cli/samples_json.h"
#include "scheduler/doctor/findings_text.h"
#include "scheduler/job/schema.h"
#include "scheduler/job/starter_jobs.h"
#include "scheduler/launch/detach.h"
#include "scheduler/launch/follower.h"
#include "scheduler/launch/show_plan.h"
#include "scheduler/page/page.h"
#include "scheduler/render/render.h"
#include "scheduler/report/progress.h"
#include "scheduler/report/run_json.h"
#include "scheduler/results/commands.h"
#include "scheduler/rpc/certificates.h"
#include "scheduler/watch/watch.h"

// The table of commands, below, says what each means.
DEFINE_bool(fresh, false, "");
DEFINE_bool(allow_change, false, "");
DEFINE_bool(detach, false, "");
DEFINE_bool(profile, false, "");
DEFINE_string(metrics, "", "");
DEFINE_bool(follow, false, "");
DEFINE_bool(json, false, "");
DEFINE_bool(dot, false, "");
DEFINE_string(cluster, "", "");
DEFINE_string(for, "", "");
DEFINE_int32(nodes, 0, "");
DEFINE_int32(gpus_per_node, 0, "");
DEFINE_string(grace, "2m", "");
DEFINE_string(image, "", "");
DEFINE_string(volume, "", "");
DEFINE_string(env_from, "", "");
DEFINE_string(sbatch, "", "");
DEFINE_string(step, "", "");
DEFINE_string(prompt, "", "");
DEFINE_bool(chat, false, "");
DEFINE_bool(raw, false, "");
DEFINE_int32(max_tokens, 128, "");
DEFINE_double(temperature, 0, "");
DEFINE_double(top_p, 1, "");
DEFINE_uint64(seed, 0, "");
DEFINE_string(to, "", "");
DEFINE_string(out, "", "");
DEFINE_bool(merge, false, "");
DEFINE_bool(full, false, "");
DEFINE_string(only, "", "");
DEFINE_bool(own_loss, false, "");
DEFINE_bool(force, false, "");

namespace lockstep {
namespace {

std::string SeeHelp(const CommandLine& line) {
  return absl::StrCat(". See trainctl ", line.operands[0], " --help");
}

// For a form of a command that takes only some of its flags.
void AllowFlags(const CommandLine& line, std::string_view command, std::string_view allowed) {
  const std::vector<std::string_view> names = absl::StrSplit(allowed, ' ');
  for (const auto& [flag, values] : line.flags) {
    if (std::ranges::count(names, flag) == 0)
      throw BadInput(command, " does not take --", flag, SeeHelp(line));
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

const std::string& OnlyOperand(const CommandLine& line, std::string_view what) {
  if (line.operands.size() != 2 || line.operands[1].empty())
    throw BadInput(line.operands[0], " takes ", what, SeeHelp(line));
  return line.operands[1];
}

RunPaths RunOf(const CommandLine& line) { return {OnlyOperand(line, "one run directory")}; }

int LaunchCommand(const CommandLine& line) {
  const LaunchRequest request = {
      JobFile(line),
      Overrides(line),
      FLAGS_fresh,
      BuildName(),
      FLAGS_detach ? WaitingParent() : std::nullopt,
      FLAGS_profile,
      FLAGS_allow_change,
      line.flags.contains("metrics") ? std::optional(FLAGS_metrics) : std::nullopt};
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
  PrintAll(plan.text);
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

int ReportCommand(const CommandLine& line) {
  if (line.flags.contains("out") && FLAGS_out.empty()) throw BadInput("--out needs a path");
  const WrittenReport report =
      WriteReport({line.operands.begin() + 1, line.operands.end()}, FLAGS_out);
  for (const std::string& warning : report.warnings) std::cerr << "warning: " << warning << '\n';
  PrintAll(report.path + "\n");
  return 0;
}

RunChoice RunChoiceOf(const CommandLine& line) {
  if (line.operands.size() < 2 || line.operands[1].empty())
    throw BadInput(line.operands[0], " takes a run directory", SeeHelp(line));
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
    if (!FLAGS_json) PrintAll(more);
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
      .metrics = line.flags.contains("metrics") ? std::optional(FLAGS_metrics) : std::nullopt,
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
             absl::StrCat("for nodes gpus-per-node grace metrics ",
                          for_slurm ? "sbatch" : "image volume env-from"));
  const Rendering rendering = for_slurm ? RenderForSlurm(request) : RenderForKubernetes(request);
  for (const std::string& warning : rendering.warnings) std::cerr << "warning: " << warning << '\n';
  PrintAll(rendering.text);
  return 0;
}

int CertsCommand(const CommandLine& line) {
  const std::string& folder = OnlyOperand(line, "one folder to make");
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

int InitCommand(const CommandLine& line) {
  const StarterJob& job = FindStarterJob(OnlyOperand(line, "one of " + StarterKinds(", ")));
  const std::string file = line.flags.contains("out") ? FLAGS_out : "job.yaml";
  if (file == "-") {
    PrintAll(StarterText(job));
    return 0;
  }
  WriteStarterJob(job, file, FLAGS_force);
  std::cout << "Wrote " << file << ". It needs " << job.needs << ".\n"
            << "Check it with trainctl plan, and train it with trainctl launch.\n";
  return 0;
}

int SchemaCommand(const CommandLine& line) {
  if (line.operands.size() > 1) throw BadInput("schema takes no arguments", SeeHelp(line));
  PrintAll(JobSchema());
  return 0;
}

int CompletionCommand(const CommandLine& line) {
  PrintAll(CompletionScript(OnlyOperand(line, "one of bash, zsh and fish")));
  return 0;
}

std::vector<Command> Commands() {
  static const std::string kKinds = StarterKinds("|");
  static const std::string kKindsHelp = "\nKinds:\n" + StarterSummaries();
  constexpr Flag kJson = {"json", "", "Print JSON"};
  constexpr Flag kStep = {"step", "N|best", "Use that checkpoint, and not the newest weights"};
  return {
      {.name = "init",
       .operands = kKinds,
       .summary = "Write a commented job file for a kind of task",
       .details = kKindsHelp,
       .flags = {{"out", "FILE", "Where to write it; by default job.yaml, and - is stdout"},
                 {"force", "", "Replace that file if it exists"}},
       .examples = {"trainctl init chat --out chat.yaml"},
       .run = InitCommand},
      {.name = "plan",
       .operands = "JOB [KEY=VALUE...]",
       .summary = "Check a job, and predict its split, memory and time",
       .details = "It starts no worker.\n",
       .flags = {{"cluster", "FILE", "Plan for the workers that it describes, not those at hand"},
                 kJson,
                 {"dot", "", "Draw the partitioned graph, for Graphviz"}},
       .examples = {"trainctl plan job.yaml cluster.workers=2 cluster.memory=2GiB"},
       .run = PlanCommand},
      {.name = "launch",
       .operands = "JOB [KEY=VALUE...]",
       .summary = "Check a job and train it",
       .details = R"(
It runs on this machine, on the daemons of cluster.hosts, or as the processes of
mpirun or srun. Each KEY is a dotted key of the job file, and VALUE is YAML that
replaces it. Launching the same job again resumes it from its last checkpoint.
)",
       .flags = {{"fresh", "", "Move a run that is in the way to OUTPUT.old-N, and start anew"},
                 {"allow-change", "", "Resume with new values for the optimizer and the schedule"},
                 {"detach", "", "Return once the job is training, and leave it running"},
                 {"profile", "", "Time every kernel, print where a step goes, and write a trace"},
                 {"metrics", "ADDRESS",
                  "Serve Prometheus at HOST:PORT, or :PORT for every address"}},
       .examples = {"trainctl launch job.yaml optimizer.lr=3e-4 output=runs/demo"},
       .run = LaunchCommand},
      {.name = "status",
       .operands = "RUN",
       .summary = "Show a run's state, step, last evaluation and workers",
       .flags = {kJson},
       .examples = {"trainctl status runs/demo"},
       .run = StatusCommand},
      {.name = "logs",
       .operands = "RUN",
       .summary = "Print the logs of all a run's processes, in order of time",
       .flags = {{"follow", "", "Go on printing until the run ends"}},
       .examples = {"trainctl logs runs/demo --follow"},
       .run = LogsCommand},
      {.name = "wait",
       .operands = "RUN",
       .summary = "Wait for a run to end, and exit with its code",
       .flags = {kJson},
       .examples = {"trainctl wait runs/demo"},
       .run = WaitCommand},
      {.name = "stop",
       .operands = "RUN",
       .summary = "Save a run and end it",
       .details = "It ends after a step that all its workers agree on. A launch resumes it.\n",
       .flags = {kJson},
       .examples = {"trainctl stop runs/demo"},
       .run = StopCommand},
      {.name = "report",
       .operands = "RUN [RUN...]",
       .summary = "Write one HTML page on a run, or compare several",
       .details = "It needs no network, and works on a run that is training or has failed.\n",
       .flags = {{"out", "PATH",
                  "The file or its folder; by default report.html in the first run"}},
       .examples = {"trainctl report runs/demo", "trainctl report runs/a runs/b --out both.html"},
       .run = ReportCommand},
      {.name = "eval",
       .operands = "RUN [KEY=VALUE...]",
       .summary = "Evaluate a run's weights, even while it trains",
       .details = "It reads the job's data.eval, or the one given.\n",
       .flags = {kStep, kJson},
       .examples = {"trainctl eval runs/demo data.eval=held-out.txt --step best"},
       .run = EvalCommand},
      {.name = "generate",
       .operands = "RUN",
       .summary = "Write text with a run's language model",
       .flags = {{"prompt", "TEXT", "The text to go on from, or the user's message. Required"},
                 {"chat", "", "Use the chat template; the default if the run trained on messages"},
                 {"raw", "", "Do not use the chat template"},
                 {"max-tokens", "N", "The most new tokens; by default 128"},
                 {"temperature", "T", "Above 0, draw tokens at random; by default the likeliest"},
                 {"top-p", "P", "Draw only from the likeliest tokens that make up this much"},
                 {"seed", "N", "Fixes the draws"},
                 kStep,
                 kJson},
       .examples = {R"(trainctl generate runs/demo --prompt "Once upon a time" --max-tokens 40)"},
       .run = GenerateCommand},
      {.name = "export",
       .operands = "RUN",
       .summary = "Hand a run's model to other software",
       .flags = {{"to", "hf|onnx", "For transformers and PEFT, or as an ONNX file. Required"},
                 {"out", "PATH", "The folder to make, or with onnx the file. Required"},
                 {"merge", "", "With hf, add a LoRA run's adapters into its model's weights"},
                 kStep},
       .examples = {"trainctl export runs/demo --to hf --out demo-model",
                    "trainctl export runs/demo --to onnx --out demo.onnx"},
       .run = ExportCommand},
      {.name = "render",
       .operands = "JOB [KEY=VALUE...]",
       .summary = "Print Kubernetes manifests or a Slurm batch script for a job",
       .flags =
           {{"for", "kubernetes|slurm", "The scheduler. Required"},
            {"nodes", "N", "Pods or Slurm nodes; by default as many as cluster.workers needs"},
            {"gpus-per-node", "N", "GPUs, and so workers, on each node; with none, one worker"},
            {"grace", "TIME", "From the warning signal to the kill; by default 2m"},
            {"metrics", ":PORT", "Have the first worker's host serve Prometheus on that port"},
            {"image", "IMAGE", "Kubernetes: the container image. Required"},
            {"volume", "CLAIM:PATH", "Kubernetes: the volume for the data and the run. Required"},
            {"env-from", "SECRET", "Kubernetes: a Secret to take variables from; may be repeated"},
            {"sbatch", "OPTION", "Slurm: one more of sbatch's options; may be repeated"}},
       .examples =
           {"trainctl render job.yaml --for slurm --nodes 2 > job.sbatch",
            "trainctl render job.yaml --for kubernetes --image lockstep --volume data:/data"},
       .run = RenderCommand},
      {.name = "certs",
       .operands = "DIR",
       .summary = "Make the certificates of a new cluster",
       .details = "The folder serves as traind's --tls-dir and as cluster.tls_dir, on any host.\n",
       .examples = {"trainctl certs tls"},
       .run = CertsCommand},
      {.name = "doctor",
       .summary = "List this machine's devices and back ends, and check them",
       .details = "It says why any is missing, and compares the rest with the reference kernels.\n",
       .flags = {{"full", "", "Run every case of every kernel, which takes minutes"},
                 {"only", "NAME", "Check one device, back end or kernel, as in mps or cuda/Matmul"},
                 kJson},
       .examples = {"trainctl doctor --only cpu"},
       .run = DoctorCommand},
      {.name = "schema",
       .summary = "Print the job file's JSON Schema, for editors",
       .details = R"(
An editor with the YAML language server uses it for a job that has this line:
  # yaml-language-server: $schema=job.schema.json
)",
       .examples = {"trainctl schema > job.schema.json"},
       .run = SchemaCommand},
      {.name = "completion",
       .operands = "bash|zsh|fish",
       .summary = "Print a script that makes a shell complete trainctl and traind",
       .details = "It completes commands, flags, and job keys with their values.\n",
       .examples = {R"sh(eval "$(trainctl completion bash)"    # In ~/.bashrc)sh",
                    R"sh(eval "$(trainctl completion zsh)"     # In ~/.zshrc, after compinit)sh",
                    "trainctl completion fish | source     # In ~/.config/fish/config.fish"},
       .run = CompletionCommand},
      {.name = "samples",
       .operands = "JOB [KEY=VALUE...]",
       .flags = {{"own-loss"}},
       .run = SamplesCommand},
  };
}

Program Trainctl() {
  return {{.name = "trainctl",
           .operands = "COMMAND [ARGUMENT...]",
           .summary = "Train a model on one machine or many, from one job file",
           .details = R"(
JOB is a job file, and RUN is the directory that its launch writes, by default
runs/NAME. trainctl COMMAND --help says more of each command.

Exit codes: 0 done, 1 the job or a check failed, 2 bad job, flags or data, 75 gave
up waiting for workers, 128+N stopped by signal N.
)",
           .examples = {"trainctl init language-model --out gpt.yaml", "trainctl launch gpt.yaml"}},
          Commands()};
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::RunProgram(lockstep::Trainctl(), {argv + 1, argv + argc});
}
