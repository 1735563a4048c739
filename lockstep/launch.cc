#include "lockstep/launch.h"

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/formats/json.h"
#include "engine/portable/traced_file.h"
#include "kernels/base/os/process.h"

namespace lockstep {
namespace {

using Words = std::vector<std::string>;

std::string FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* folders = std::getenv("PATH");
  for (const std::string_view folder : absl::StrSplit(folders != nullptr ? folders : "", ':')) {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) return path;
  }
  throw BadInput(name,
                 " is not on PATH. Run this program under Lockstep's ./dev exec, or give the ",
                 "path as LaunchOptions::trainctl");
}

Error ErrorFor(const ExitStatus& status, const std::string& message) {
  constexpr int kBadJob = 2;
  constexpr int kTooFewWorkers = 75;
  if (status == ExitStatus{.code = kBadJob}) return {ErrorKind::kBadInput, message};
  if (status == ExitStatus{.code = kTooFewWorkers}) return {ErrorKind::kTimedOut, message};
  return {ErrorKind::kFailed, message};
}

// Runs trainctl, and returns the end of what it prints. If it fails, its message is thrown.
std::string RunTrainctl(const Words& command, bool shown) {
  constexpr size_t kKeptBytes = size_t{1} << 20;
  constexpr std::string_view kMessageStart = "trainctl: ";
  ChildProcess child({.command = command, .captured = true});
  std::string output;
  for (bool has_ended = false;;) {
    const std::string more = child.TakeOutput(4096);
    if (shown) std::cout << more << std::flush;
    output += more;
    if (output.size() > 2 * kKeptBytes) output.erase(0, kKeptBytes);
    if (!more.empty()) continue;
    if (has_ended) break;
    has_ended = child.Poll().has_value();
    if (!has_ended) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  const ExitStatus status = child.Wait();
  if (status == ExitStatus()) return output;
  const size_t start = output.rfind(kMessageStart);
  throw ErrorFor(status, start == std::string::npos
                             ? absl::StrCat("trainctl ", command[1], " ", ToString(status))
                             : std::string(absl::StripTrailingAsciiWhitespace(
                                   std::string_view(output).substr(start + kMessageStart.size()))));
}

std::vector<Field> FieldsOf(const nlohmann::json& described) {
  std::vector<Field> fields;
  for (const nlohmann::json& field : described) {
    const std::optional<DType> dtype = ParseDType(field.at("dtype").get<std::string>());
    if (!dtype) throw Failure("trainctl is from another release than this library");
    fields.push_back(
        {field.at("name").get<std::string>(), {*dtype, field.at("shape").get<Shape>()}});
  }
  return fields;
}

TrainingRun ReadRun(const std::string& folder) {
  TrainingRun run = {folder};
  const std::string path = folder + "/metrics.jsonl";
  std::ifstream metrics(path);
  for (std::string text; std::getline(metrics, text);) {
    const nlohmann::json line = ParseJson(text, path);
    const auto step = line.at("step").get<int64_t>();
    const auto figure = [&](const char* key) { return ValueOr<double>(line, key, NAN); };
    if (line.at("event") == "step")
      run.steps.push_back({step, figure("loss"), figure("lr"), figure("grad_norm")});
    if (line.at("event") != "eval") continue;
    run.evaluations.push_back({step, figure("loss")});
    if (line.contains("accuracy")) run.evaluations.back().accuracy = figure("accuracy");
  }
  if (ReadJsonObject(folder + "/status.json").at("state") == "done")
    run.weights = folder + "/model.safetensors";
  return run;
}

}  // namespace

TrainingRun Launch(Module& module, const std::string& job_file, const LaunchOptions& options) try {
  const auto command = [&, program = FindProgram(options.trainctl)](Words words) {
    words.insert(words.begin(), program);
    words.insert(words.end(), {"--", job_file});
    words.insert(words.end(), options.overrides.begin(), options.overrides.end());
    return words;
  };
  // Only tracing shows whether the module has a loss. If it has none, its targets go unused.
  const std::string printed = RunTrainctl(command({"samples", "--own-loss"}), /*shown=*/false);
  // Notes may precede the last line.
  const nlohmann::json found =
      ParseJson(printed.substr(printed.rfind('\n', printed.size() - 2) + 1), "trainctl samples");
  const auto output = found.at("output").get<std::string>();
  const std::string folder =
      SaveTracedModel(module, {FieldsOf(found.at("inputs")), FieldsOf(found.at("targets"))},
                      options.loss, output + ".traced");

  Words launch = {"launch"};
  if (options.fresh) launch.emplace_back("--fresh");
  if (options.allow_change) launch.emplace_back("--allow-change");
  launch = command(launch);
  // JSON is YAML, but a job would take ${ for a variable.
  const nlohmann::json path = absl::StrReplaceAll(folder, {{"${", "$${"}});
  launch.insert(launch.end(), {"model.type=traced", "model.path=" + path.dump()});
  RunTrainctl(launch, /*shown=*/true);
  return ReadRun(output);
} catch (const nlohmann::json::exception& error) {
  throw Failure("cannot read what trainctl wrote: ", JsonFault(error));
}

}  // namespace lockstep
