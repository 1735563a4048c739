#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/batch.h"
#include "engine/portable/any_batch.h"

// What model.json holds. Runs refer to these files, so every later release must read them.
namespace lockstep::traced {

inline constexpr int kFormat = 1;
inline constexpr const char* kGraphsFile = "model.json";
inline constexpr const char* kValuesFile = "model.safetensors";

// A graph's ports are the variables, which it may write, and these.
inline constexpr const char* kKey = "$key";  // RandomScope's.
inline constexpr const char* kTargets = "$targets";
inline constexpr const char* kResult = "$result";
inline constexpr std::string_view kInputPrefix = "$input/";  // Then the field's name.

struct StoredVariable {
  std::string name;
  TensorType type;
  bool trainable = true;
  std::optional<AnyBatchGraph> initializer;  // Without one, its value is in kValuesFile.
};

struct BothPhases {
  AnyBatchGraph training;
  AnyBatchGraph evaluation;
};

struct Model {
  SampleSpec samples;  // It has targets only with a loss.
  std::vector<StoredVariable> variables;
  BothPhases outputs;
  std::optional<BothPhases> loss;
  std::string values_sha256;
};

// Files hold these ops by name, so their attributes and their meaning must stay as they are.
bool IsForwardOp(const OpDef& op);

// Throws kBadInput unless a job can have variables of those names and types.
void CheckVariables(const std::vector<StoredVariable>& variables);

// Both throw kBadInput for an op that is no part of a forward pass. Parsing checks the file's form;
// only replaying a graph checks that its ops fit each other.
std::string Format(const Model& model);
Model Parse(const std::string& path);

}  // namespace lockstep::traced
