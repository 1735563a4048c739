#include "engine/training/traced_model.h"

#include <algorithm>

#include "engine/graph/wire.h"
#include "engine/models/models.h"
#include "engine/nn/binding.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/ops/registry.h"
#include "engine/optim/optimizer.h"
#include "engine/passes/add_optimizer.h"
#include "engine/passes/differentiate.h"
#include "engine/passes/ports.h"
#include "engine/training/objective.h"
#include "engine/training/programs.h"
#include "engine/training/replica.h"
#include "kernels/base/error.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

const TensorType& OnlyField(const std::vector<Field>& fields, std::string_view role) {
  if (fields.size() != 1) {
    throw BadInput("the model takes one tensor of ", role, ", but the data has ", fields.size());
  }
  return fields[0].type;
}

TensorType Batched(TensorType sample, int64_t samples) {
  sample.shape.insert(sample.shape.begin(), samples);
  return sample;
}

struct TracedForward {
  Graph graph;
  int64_t classes;
};

TracedForward TraceForward(Module& module, const SampleSpec& spec, Loss loss, Phase phase,
                           int64_t samples) {
  Trace trace;
  TraceBinding binding(module, trace);
  module.SetTraining(phase == Phase::kTrain);
  const RandomScope random(trace.Input(port::kKey, RandomScope::KeyType()));
  const Tensor inputs =
      trace.Input(port::Field(0), Batched(OnlyField(spec.inputs, "inputs"), samples));
  const Tensor targets =
      trace.Input(port::Field(1), Batched(OnlyField(spec.targets, "targets"), samples));
  const Objective objective = ComputeObjective(loss, module(inputs), targets);
  trace.Output(port::kLoss, objective.loss);
  trace.Output(port::kTargets, objective.targets);
  if (phase == Phase::kTrain) {
    binding.OutputWrites();
  } else {
    trace.Output(port::kCorrect, objective.correct);
  }
  return {trace.Finish(), objective.classes};
}

// The rows of the smallest table that the batch's inputs index.
std::optional<int64_t> VocabularyOf(const Graph& graph) {
  const Port* inputs = FindPort(graph.inputs, port::Field(0));
  const std::vector<const Node*> producers = Producers(graph);
  std::optional<int64_t> vocabulary;
  for (const Node& node : graph.nodes) {
    if (inputs == nullptr || !IsOp(&node, "gather")) continue;
    ValueId indices = node.inputs[1];
    while (producers[indices] != nullptr && producers[indices]->op->view != nullptr) {
      indices = producers[indices]->inputs[0];
    }
    const int64_t rows = graph.type(node.inputs[0]).shape[0];
    if (indices == inputs->value) vocabulary = std::min(rows, vocabulary.value_or(rows));
  }
  return vocabulary;
}

bool Lists(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Lists the job's state, and traces the graph that gives it its first values.
void AddState(Module& module, const std::vector<std::string>& trained, const Recipe& recipe,
              const Workload& workload, proto::Plan& plan) {
  Trace trace;
  const RandomScope random(trace.Input(port::kKey, RandomScope::KeyType()));
  const auto add = [&](const std::string& name, const Tensor& first,
                       proto::StateTensor::Role role) {
    proto::StateTensor& state = *plan.add_state();
    state.set_name(name);
    *state.mutable_type() = ToProto(first.type());
    state.set_role(role);
    state.set_from_file(Lists(workload.from_file, name));
    if (!state.from_file()) trace.Output(name, first);
  };
  for (const NamedVariable& named : module.Variables()) {
    add(named.name, named.InitialValue(),
        named.variable->trainable ? proto::StateTensor::PARAMETER : proto::StateTensor::BUFFER);
    if (!Lists(trained, named.name)) continue;
    for (const std::string& slot : OptimizerSlots(recipe.optimizer)) {
      add(OptimizerStateName(slot, named.name), Full(named.variable->type, 0),
          proto::StateTensor::OPTIMIZER);
    }
  }
  *plan.mutable_initialize() = ToProto(trace.Finish());
}

}  // namespace

TracedModel::TracedModel(const ModelConfig& config, const SampleSpec& samples, Loss loss)
    : TracedModel(BuildModel(config, OnlyField(samples.inputs, "inputs")), samples, loss) {}

TracedModel::TracedModel(std::unique_ptr<Module> module, const SampleSpec& samples, Loss loss)
    : module_(std::move(module)), samples_(samples), loss_(loss) {
  // The smallest batch that every layer can train on.
  const auto [forward, classes] = TraceForward(*module_, samples, loss, Phase::kTrain, 2);
  if (loss == Loss::kCrossEntropy) classes_ = classes;
  vocabulary_ = VocabularyOf(forward);

  std::vector<std::string> parameters;
  for (const auto& [name, variable] : module_->Variables()) {
    tensors_.push_back({name, variable->type, variable->trainable});
    if (variable->trainable) parameters.push_back(name);
  }
  const Graph backward = Differentiate(forward, parameters);
  for (ModelTensor& tensor : tensors_) {
    tensor.used =
        !tensor.trainable || FindPort(backward.outputs, port::Gradient(tensor.name)) != nullptr;
  }
}

TracedModel::~TracedModel() = default;

proto::Plan TracedModel::Compile(const Recipe& recipe, const Workload& workload) const {
  std::vector<std::string> trained;
  for (const auto& [name, type, trainable, used] : tensors_) {
    if (trainable && used && !Lists(recipe.frozen, name)) trained.push_back(name);
  }
  if (trained.empty()) {
    throw BadInput(
        "there is nothing to train: the loss depends on no parameter that is not frozen");
  }
  const auto tracer = [this](Phase phase) {
    return [this, phase](int64_t samples) {
      return TraceForward(*module_, samples_, loss_, phase, samples).graph;
    };
  };

  proto::Plan plan;
  plan.set_replicas(workload.replicas);
  plan.set_seed(recipe.seed);
  AddState(*module_, trained, recipe, workload, plan);
  for (int64_t batch : workload.train_batches) {
    *plan.add_train() =
        TrainingProgram(tracer(Phase::kTrain), batch, trained, recipe, workload.replicas);
  }
  for (int64_t batch : workload.eval_batches) {
    *plan.add_evaluate() =
        EvaluationProgram(tracer(Phase::kEvaluate), batch, recipe, workload.replicas);
  }
  return plan;
}

}  // namespace lockstep
