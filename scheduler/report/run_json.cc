#include "scheduler/report/run_json.h"

#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "kernels/base/number_text.h"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

// The double that prints as this float's shortest text: 0.1, not 0.10000000149011612.
double Shortest(float value) {
  const std::string text = ExactText(value);
  double shortest = 0;
  std::from_chars(text.data(), text.data() + text.size(), shortest);
  // Readers round to a double and then to a float, which on rare texts lands one float away.
  return static_cast<float>(shortest) == value ? shortest : value;
}

const char* StateName(JobState state) {
  constexpr std::array kNames = {"starting", "running", "stopped", "done", "failed"};
  return kNames.at(static_cast<size_t>(state));
}

void AddEval(const proto::EvalMetrics& eval, Json& object) {
  object["step"] = eval.step();
  object["loss"] = eval.loss();
  if (eval.has_accuracy()) object["accuracy"] = eval.accuracy();
  object["samples"] = eval.samples();
}

Json WorkerJson(const WorkerStatus& worker) {
  Json object;
  object["rank"] = worker.rank;
  object["host"] = worker.host;
  object["pid"] = worker.pid;
  object["device"] = worker.device;
  object["threads"] = worker.threads;
  object["peak_bytes"] = worker.peak_bytes;
  object["sent_bytes"] = worker.sent_bytes;
  return object;
}

// An error may quote a path or a file that is not UTF-8.
std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string MetricsLine(const proto::Metrics& metrics, int workers) {
  Json line;
  if (metrics.has_eval()) {
    line["event"] = "eval";
    AddEval(metrics.eval(), line);
  } else {
    const proto::StepMetrics& step = metrics.step();
    line["event"] = "step";
    line["step"] = step.step();
    line["loss"] = Shortest(step.loss());
    line["lr"] = step.learning_rate();
    line["grad_norm"] = Shortest(step.grad_norm());
    line["samples"] = step.samples();
    line["seconds"] = step.seconds();
    line["workers"] = workers;
  }
  return Dump(line, -1);
}

std::string StatusJson(const JobStatus& status) {
  Json json;
  json["state"] = StateName(status.state);
  json["step"] = status.step;
  json["steps"] = status.steps;
  json["eval"] = nullptr;
  if (status.eval) AddEval(*status.eval, json["eval"]);
  json["error"] = status.error.empty() ? Json() : Json(status.error);
  json["coordinator"] = status.coordinator;
  json["workers"] = Json::array();
  for (const WorkerStatus& worker : status.workers) {
    if (worker.pid != 0) json["workers"].push_back(WorkerJson(worker));
  }
  return Dump(json, 2);
}

bool StatusSaysDone(std::string_view text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto state = json.find("state");
  return state != json.end() && *state == StateName(JobState::kDone);
}

}  // namespace lockstep
