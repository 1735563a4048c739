#include <algorithm>
#include <atomic>

#include "absl/strings/strip.h"
#include "engine/formats/safetensors.h"
#include "engine/formats/sha256.h"
#include "engine/formats/stored_array.h"
#include "engine/nn/binding.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/portable/traced_file.h"
#include "engine/portable/traced_format.h"
#include "engine/tensor/tensor_impl.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

void CheckSampleType(const Field& traced, const Tensor& batch, int64_t samples) {
  if (batch.type() == BatchOf(traced.type, samples)) return;
  TensorType sample = batch.type();
  if (batch.rank() > 0) sample.shape.erase(sample.shape.begin());
  throw BadInput("the model was traced for samples whose ", traced.name, " is ",
                 ToString(traced.type), ", but the data's is ", ToString(sample),
                 ". Launch it again from its code");
}

class ReplayedModule : public Module {
 public:
  explicit ReplayedModule(std::shared_ptr<const traced::Model> model) : model_(std::move(model)) {
    for (const traced::StoredVariable& variable : model_->variables) {
      Initializer initializer = [model = model_, &variable](const TensorType& type) {
        if (!variable.initializer) return Full(type, 0);
        return Replay(*variable.initializer, 0, KeyAlone).at(traced::kResult);
      };
      values_[variable.name] = variable.trainable
                                   ? &AddParameter(variable.name, variable.type.shape, initializer)
                                   : &AddBuffer(variable.name, variable.type, initializer);
    }
  }

  Tensor Run(const NamedTensors& inputs) const override {
    return Compute(model_->outputs, inputs, Tensor());
  }

  Tensor OwnLoss(const NamedTensors& inputs, const Tensor& targets) const override {
    return model_->loss ? Compute(*model_->loss, inputs, targets) : Tensor();
  }

 private:
  static Tensor KeyAlone(const std::string& port) {
    if (port != traced::kKey) throw BadInput("a graph has the unknown input ", QuoteFileText(port));
    return RandomScope::Key();
  }

  Tensor Forward(const Tensor& x) const override { return Run({{"", x}}); }

  // A model's only input may have any name.
  Tensor InputNamed(std::string_view name, const NamedTensors& inputs, int64_t samples) const {
    const std::vector<Field>& fields = model_->samples.inputs;
    const auto field = std::ranges::find(fields, name, &Field::name);
    if (field == fields.end())
      throw BadInput("a graph has the unknown input ", QuoteFileText(name));
    const auto given =
        fields.size() == 1 && inputs.size() == 1 ? inputs.begin() : inputs.find(field->name);
    if (given == inputs.end()) {
      throw BadInput("the model was traced for data that has ", name,
                     ", which this data lacks. Launch it again from its code");
    }
    CheckSampleType(*field, given->second, samples);
    return given->second;
  }

  Tensor Compute(const traced::BothPhases& graphs, const NamedTensors& inputs,
                 const Tensor& targets) const {
    if (inputs.empty()) throw BadInput("the model is given no inputs");
    const int64_t samples = inputs.begin()->second.size(0);
    const auto input = [&](const std::string& port) {
      // A handle of its own, which goes on standing for the old value once the variable is written.
      if (values_.contains(port)) return Tensor(values_.at(port)->impl());
      if (std::string_view name = port; absl::ConsumePrefix(&name, traced::kInputPrefix))
        return InputNamed(name, inputs, samples);
      if (port != traced::kTargets || !targets.defined()) return KeyAlone(port);
      CheckSampleType(model_->samples.targets[0], targets, samples);
      return targets;
    };
    NamedTensors outputs = Replay(training() ? graphs.training : graphs.evaluation, samples, input);
    Tensor result = outputs.extract(traced::kResult).mapped();
    for (const auto& [name, value] : outputs) {
      if (!values_.contains(name))
        throw BadInput("a graph writes the unknown variable ", QuoteFileText(name));
      values_.at(name)->Assign(value);
    }
    return result;
  }

  std::shared_ptr<const traced::Model> model_;
  std::map<std::string, const Tensor*> values_;
};

// Traces every graph once, so that a fault in one is found while the file can be named.
void CheckGraphs(const std::shared_ptr<const traced::Model>& model) {
  ReplayedModule module(model);
  Trace trace;
  const TraceBinding binding(module, trace);
  const RandomScope random(trace.Input(traced::kKey, RandomScope::KeyType()));
  for (const NamedVariable& named : module.Variables()) {
    if (named.InitialValue().type() != named.variable->type)
      throw BadInput("the initializer of ", named.name, " makes another shape");
  }
  NamedTensors inputs;
  for (const auto& [name, type] : model->samples.inputs)
    inputs[name] =
        trace.Input(absl::StrCat(traced::kInputPrefix, name), BatchOf(type, kUnusualBatch));
  Tensor targets;
  for (const Field& field : model->samples.targets)
    targets = trace.Input(traced::kTargets, BatchOf(field.type, kUnusualBatch));
  for (const bool training : {true, false}) {
    module.SetTraining(training);
    module.Run(inputs);
    module.OwnLoss(inputs, targets);
  }
}

class TracedFile : public ModelFile {
 public:
  explicit TracedFile(const std::string& folder)
      : graphs_path_(absl::StrCat(folder, "/", traced::kGraphsFile)),
        values_path_(absl::StrCat(folder, "/", traced::kValuesFile)),
        model_(std::make_shared<traced::Model>(traced::Parse(graphs_path_))),
        values_(values_path_) {
    try {
      CheckGraphs(model_);
    } catch (const Error& error) {
      throw BadInput(graphs_path_, ": the file is damaged: ", error.what());
    }
    std::vector<ExpectedTensor> expected;
    for (const traced::StoredVariable& variable : model_->variables) {
      if (!variable.initializer) expected.push_back({variable.name, variable.type});
    }
    values_.Check(expected);
  }

  std::unique_ptr<Module> Build() const override {
    return std::make_unique<ReplayedModule>(model_);
  }

  bool Supplies(const std::string& variable) const override {
    return values_.entries().contains(variable);
  }

  void Read(const std::string& variable, DType dtype, int64_t offset,
            std::span<std::byte> to) const override {
    // Not on opening: planning and resuming read no values.
    if (!values_checked_ && Sha256OfFile(values_path_) != model_->values_sha256) {
      throw BadInput(values_path_, ": the file has changed since it was saved. Delete its folder, ",
                     "and launch the model again from its code");
    }
    values_checked_ = true;
    values_.Read(variable, dtype, offset, to);
  }

  std::vector<std::string> paths() const override { return {graphs_path_, values_path_}; }
  bool has_loss() const override { return model_->loss.has_value(); }

 private:
  std::string graphs_path_;
  std::string values_path_;
  std::shared_ptr<const traced::Model> model_;
  SafetensorsReader values_;
  mutable std::atomic<bool> values_checked_ = false;
};

}  // namespace

std::unique_ptr<ModelFile> OpenTracedModel(const std::string& folder) {
  return std::make_unique<TracedFile>(folder);
}

}  // namespace lockstep
