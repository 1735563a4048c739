#include "engine/onnx_export/export_onnx.h"

#include "engine/nn/binding.h"
#include "engine/onnx_export/translate.h"
#include "engine/onnx_export/write_model.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/passes/ports.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

using onnx_export::GraphBuilder;

constexpr int64_t kIrVersion = 8;  // The one that came with kOperatorSet.

TensorType InputType(const Field& field, int64_t samples, int64_t length) {
  TensorType type = BatchOf(field.type, samples);
  if (length > 0) type.shape.at(1) = length;
  return type;
}

Graph TraceEvaluation(Module& module, const std::vector<Field>& fields, int64_t samples,
                      int64_t length) {
  Trace trace;
  const TraceBinding binding(module, trace);
  const RandomScope random(trace.Input(port::kKey, RandomScope::KeyType()));
  NamedTensors inputs;
  for (size_t i = 0; const Field& field : fields)
    inputs[field.name] = trace.Input(port::Field(i++), InputType(field, samples, length));
  trace.Output("$logits", module.Run(inputs));
  return trace.Finish();
}

// Names the axes that are the batch or the length, from the shape that `shape_for` gives for each.
void Declare(const std::string& name, DType dtype, bool any_length,
             const std::function<Shape(int64_t samples, int64_t length)>& shape_for,
             onnx::ValueInfo& info) {
  info.set_name(name);
  onnx::Type::OfTensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx_export::OnnxTypeOf(dtype));
  const Shape first = shape_for(kUnusualBatch, any_length ? 2 : 0);
  const Shape second = shape_for(kUnusualBatch + 1, any_length ? 3 : 0);
  onnx::Shape& shape = *type.mutable_shape();
  for (size_t i = 0; i < first.size(); ++i) {
    onnx::Shape::Dimension& dim = *shape.add_dim();
    if (first[i] == second[i]) {
      dim.set_dim_value(first[i]);
    } else if (first[i] == kUnusualBatch) {
      dim.set_dim_param("batch");
    } else if (any_length && first[i] == 2) {
      dim.set_dim_param("length");
    }
  }
}

struct Translation {
  onnx::Model model;
  std::vector<NamedTensorType> weights;
  std::map<std::string, std::string> variables;  // By the weight's name in the file.
};

Translation TranslateModule(Module& module, const OnnxExport& request, bool any_length) {
  const std::vector<Field>& fields = request.inputs;
  const auto trace = [&](int64_t samples, int64_t length) {
    return onnx_export::WithOnnxOps(TraceEvaluation(module, fields, samples, length));
  };
  const onnx_export::SymbolicGraph symbolic(trace, any_length);
  const Graph& example = symbolic.example();

  Translation result;
  result.model.set_ir_version(kIrVersion);
  result.model.set_producer_name("lockstep");
  result.model.add_opset_import()->set_version(onnx_export::kOperatorSet);
  onnx::Graph& graph = *result.model.mutable_graph();
  graph.set_name("model");
  GraphBuilder builder(graph);
  const std::string logits = builder.Claim("logits");

  std::map<std::string, std::string> names;  // By port.
  for (size_t i = 0; const Field& field : fields) {
    const auto renamed = request.names_in_file.find(field.name);
    names[port::Field(i++)] =
        builder.Claim(renamed == request.names_in_file.end() ? field.name : renamed->second);
  }
  builder.MeasureFrom(names.at(port::Field(0)));
  for (const auto& [name, value] : example.inputs) {
    if (!port::IsState(name)) continue;
    names[name] = builder.Claim(name);
    result.weights.push_back({names[name], example.type(value)});
    result.variables[names[name]] = name;
  }
  std::set<std::string> tokens;
  for (size_t i = 0; const Field& field : fields) {
    const std::string port = port::Field(i++);
    const bool is_integer = field.type.dtype == DType::kI32;
    Declare(
        names[port], is_integer ? DType::kI64 : field.type.dtype, any_length,
        [&](int64_t samples, int64_t length) { return InputType(field, samples, length).shape; },
        *graph.add_input());
    if (is_integer) names[port] = builder.Cast(names[port], DType::kI32);
    if (is_integer && !input_name::Accompanies(field.name)) tokens.insert(port);
  }

  builder.Rename(Translate(symbolic, names, tokens, builder), logits);
  const auto output_shape = [&](int64_t samples, int64_t length) {
    const Graph traced = TraceEvaluation(module, fields, samples, length);
    return traced.type(traced.outputs[0].value).shape;
  };
  Declare(logits, example.type(example.outputs[0].value).dtype, any_length, output_shape,
          *graph.add_output());
  return result;
}

}  // namespace

std::vector<std::string> ExportOnnx(Module& module, const OnnxExport& request,
                                    const TensorSource& weights, const std::string& path) {
  module.SetTraining(false);
  Translation translation;
  try {
    translation = TranslateModule(module, request, request.any_length);
  } catch (const Error&) {
    // Its context may be too short to show how it treats other lengths.
    if (!request.any_length) throw;
    translation = TranslateModule(module, request, /*any_length=*/false);
  }
  int64_t bytes = 0;
  for (const NamedTensorType& weight : translation.weights) bytes += weight.type.bytes();
  const auto read = [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
    weights(translation.variables.at(name), offset, to);
  };
  return onnx_export::WriteModel(std::move(translation.model), translation.weights, read,
                                 bytes > request.most_inline_bytes, path);
}

}  // namespace lockstep
