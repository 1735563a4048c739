#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/inference/generate.h"
#include "proto/control.pb.h"

// What can be done with a run's weights, in this process. Each throws kBadInput.
namespace lockstep {

struct RunChoice {
  std::string run;
  std::string step;  // A number, "best", or empty for the newest.
  std::vector<std::string> overrides;
};

struct Evaluation {
  proto::EvalMetrics metrics;
  std::vector<std::string> notes;
};
Evaluation EvaluateRun(const RunChoice& choice);

struct Prompt {
  std::string text;
  std::optional<bool> is_chat;  // By default, whether the run was trained on messages.
  int64_t most_tokens = 0;
  Sampling sampling;
};
// Tells each new token, and the text that it completes.
void GenerateFromRun(const RunChoice& choice, const Prompt& prompt,
                     const std::function<void(int32_t token, const std::string& text)>& tell);

// Makes the folder, whole or not at all. Returns a sentence on what it holds.
std::string ExportForTransformers(const RunChoice& choice, const std::string& folder, bool merges);
// The same for a file, and for a large model a second one beside it.
std::string ExportForOnnx(const RunChoice& choice, const std::string& file);

}  // namespace lockstep
