#include "engine/onnx/onnx_module.h"

#include <algorithm>

#include "engine/nn/initializers.h"
#include "engine/onnx/arrays.h"
#include "engine/onnx/inputs.h"
#include "engine/onnx/operators.h"
#include "engine/ops/random.h"
#include "engine/tensor/context.h"
#include "engine/tensor/trace.h"

namespace lockstep {
namespace {

constexpr const char* kExportAnyBatch =
    "Export it with a dynamic first axis, as with dynamic_shapes=[{0: \"batch\"}] in PyTorch";

// A shape that was saved for `from` samples, for `to`. Nothing unless they fill its first axis.
std::optional<Shape> Rebatched(Shape shape, int64_t from, int64_t to) {
  if (shape.empty() || shape[0] % from != 0) return std::nullopt;
  shape[0] = shape[0] / from * to;
  return shape;
}

// Those that work along an axis without changing its size.
bool RunsAlongFirstAxis(const OnnxCall& call) {
  const std::string& op = call.node.op_type();
  if (op == "CumSum") return call[0].Axis(call.Known(1).at(0)) == 0;
  const bool has_axis = op.ends_with("max") || op.ends_with("Normalization");
  return has_axis && call[0].Axis(call.Int("axis", -1)) == 0;
}

}  // namespace

OnnxModule::OnnxModule(std::shared_ptr<const TrainableGraph> graph) : graph_(std::move(graph)) {
  for (const std::string& name : graph_->state) {
    const StoredArray& array = graph_->initializers.at(name);
    state_[name] =
        graph_->roles.at(name) == Role::kParameter
            ? &AddParameter(name, array.shape, nn::Constant(0))
            : &AddBuffer(name, {onnx::ComputedType(array.encoding), array.shape}, nn::Constant(0));
  }
}

Tensor OnnxModule::Run(const NamedTensors& inputs) const try {
  const NamedTensors bound = BindInputs(*graph_, inputs);
  const int64_t batch = inputs.begin()->second.size(0);
  std::optional<Rebatching> rebatching;
  if (const std::optional<int64_t> fixed = FixedBatchOf(*graph_); fixed && *fixed != batch)
    rebatching = {*fixed, batch, ShapesAt(*fixed, bound)};
  const std::vector<std::string>& names = graph_->outputs;
  const Values values = Evaluate(bound, rebatching ? &*rebatching : nullptr);
  const Tensors& output = values.at(std::ranges::count(names, "logits") > 0 ? "logits" : names[0]);
  if (output.size() != 1) throw BadInput("its output is a sequence, not a tensor");
  return output[0];
} catch (const Error& error) {
  throw Error(error.kind(), absl::StrCat(graph_->paths[0], ": ", error.what()));
}

Tensors OnnxModule::AllOutputs() const {
  const Values values = Evaluate({});
  Tensors all;
  for (const std::string& name : graph_->outputs)
    std::ranges::copy(values.at(name), std::back_inserter(all));
  return all;
}

// A node belongs to the module of the last weights that were read, which makes the model's blocks.
OnnxModule::Values OnnxModule::Evaluate(const NamedTensors& inputs,
                                        const Rebatching* rebatching) const {
  Values values = {{"", {}}};
  for (const auto& [name, tensor] : inputs) values[name] = {tensor};
  for (const auto& [name, role] : graph_->roles) {
    if (values.contains(name)) continue;
    values[name] = {role == Role::kConstant ? LiteralOf(graph_->initializers.at(name))
                                            : *state_.at(name)};
  }
  std::string module;
  for (const onnx::Node& node : graph_->nodes) {
    const auto read = std::ranges::find_if(
        node.input(), [&](const std::string& name) { return state_.contains(name); });
    if (read != node.input().end()) module = read->substr(0, read->rfind('.'));
    const NameScope scope(module);
    try {
      RunNode(node, values, rebatching);
    } catch (const Error& error) {
      const std::string hint = rebatching == nullptr
                                   ? ""
                                   : absl::StrCat(". The file is for batches of ", rebatching->from,
                                                  ", not ", rebatching->to, ". ", kExportAnyBatch);
      throw Error(error.kind(), absl::StrCat(node.op_type(), " in ", onnx::NameOfNode(node), ": ",
                                             error.what(), hint));
    }
  }
  return values;
}

// Another batch size is safe while the samples stay the outermost part of every value's first axis.
// Then only the shapes that Reshape has been given need to change.
void OnnxModule::RunNode(const onnx::Node& node, Values& values,
                         const Rebatching* rebatching) const {
  const OnnxOperator& op = *OnnxOperators::Find(node);
  OnnxCall call = {node, graph_->opset, {}, training()};
  for (const std::string& name : node.input()) call.inputs.push_back(values.at(name));
  const auto statistic = call.Has(4) ? graph_->roles.find(node.input(4)) : graph_->roles.end();
  call.has_statistics = statistic != graph_->roles.end() && statistic->second == Role::kStatistic;

  const auto has_samples = [&](const std::string& name) {
    return rebatching != nullptr && rebatching->shapes.contains(name) &&
           values.at(name)[0].shape() != rebatching->shapes.at(name);
  };
  const auto expected = [&](const std::string& name) {
    const std::optional<Shape> shape =
        Rebatched(rebatching->shapes.at(name), rebatching->from, rebatching->to);
    if (!shape || RunsAlongFirstAxis(call)) throw BadInput("it mixes the samples");
    return *shape;
  };
  const bool reads_samples = node.op_type() != "Shape" && node.op_type() != "CastLike" &&
                             std::ranges::any_of(node.input(), has_samples);
  if (reads_samples && node.op_type() == "Reshape" && call.Wants(0)) {
    const Shape shape = expected(node.output(0));
    call.inputs[1] = {LiteralOf(shape, {std::ssize(shape)})};
  }

  const Tensors results = op.run(call);
  for (int i = 0; i < node.output_size(); ++i) {
    if (!call.Wants(i)) continue;
    if (i >= (op.gives_sequence ? 1 : std::ssize(results)))
      throw BadInput("its output ", i, " is not supported");
    if (std::cmp_greater(results[i].rank(), kMaxStoredRank))
      throw BadInput("a tensor has at most ", kMaxStoredRank, " axes");
    if (reads_samples && i == 0 && results[0].shape() != expected(node.output(0)))
      throw BadInput("it moves the samples off the first axis");
    values[node.output(i)] = op.gives_sequence ? results : Tensors{results[i]};
  }
}

OnnxModule::Shapes OnnxModule::ShapesAt(int64_t batch, const NamedTensors& inputs) const {
  Trace trace;
  const RandomScope random(trace.Input("$key", RandomScope::KeyType()));
  NamedTensors stand_ins;
  for (const auto& [name, tensor] : state_) stand_ins[name] = trace.Input(name, tensor->type());
  for (const auto& [name, tensor] : inputs) {
    TensorType type = tensor.type();
    type.shape[0] = batch;
    stand_ins[name] = trace.Input("$" + name + "$", type);
  }
  OnnxModule evaluating(graph_);  // Batch norm could not train on the one sample of many files.
  evaluating.SetTraining(false);
  Shapes shapes;
  for (const auto& [name, tensors] : evaluating.Evaluate(stand_ins)) {
    if (!tensors.empty()) shapes[name] = tensors[0].shape();
  }
  return shapes;
}

}  // namespace lockstep
