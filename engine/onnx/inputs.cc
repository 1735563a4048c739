#include "engine/onnx/inputs.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/data/batch.h"
#include "engine/onnx/arrays.h"
#include "engine/ops/ops.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// With -1 for a size that is left open.
Shape DeclaredShape(const onnx::ValueInfo& input) {
  Shape shape;
  for (const auto& size : input.type().tensor_type().shape().dim())
    shape.push_back(size.has_dim_value() && size.dim_value() > 0 ? size.dim_value() : -1);
  return shape;
}

Tensor Fitted(const onnx::ValueInfo& input, const Tensor& data) {
  const std::string name = QuoteFileText(input.name());
  if (!input.type().has_tensor_type()) throw BadInput("the input ", name, " is no tensor");
  const DType dtype =
      onnx::ComputedType(onnx::EncodingOfType(input.type().tensor_type().elem_type()));
  if (IsFloat(data.dtype()) && dtype == DType::kI64)
    throw BadInput("the input ", name, " takes integers, but its data is floats");
  Shape wanted = input.type().tensor_type().has_shape() ? DeclaredShape(input) : data.shape();
  if (wanted.empty()) throw BadInput("the input ", name, " has no axis for the batch");
  for (int64_t i = 0; i < std::min<int64_t>(std::ssize(wanted), data.rank()); ++i) {
    if (i == 0 || wanted[i] < 0) wanted[i] = data.size(i);
  }
  if (wanted != data.shape()) {
    throw BadInput("the input ", name, " takes samples of ",
                   ToString(Shape(wanted.begin() + 1, wanted.end())), ", but the data's are ",
                   ToString(Shape(data.shape().begin() + 1, data.shape().end())));
  }
  return Cast(data, dtype);
}

// As for rows that are all tokens of one text. Undefined for any other input.
Tensor Accompaniment(const std::string& name, const Tensor& tokens) {
  const TensorType type = {DType::kI64, tokens.shape()};
  if (tokens.rank() != 2) return {};
  if (name == input_name::kPositions)
    return BroadcastTo(Iota(type.dtype, tokens.size(1)), type.shape);
  if (name == input_name::kMask) return Full(type, 1);
  return name == input_name::kTypes ? Full(type, 0) : Tensor();
}

}  // namespace

NamedTensors BindInputs(const onnx::FileGraph& graph, NamedTensors data) {
  std::vector<std::string> theirs;
  std::vector<std::string> open;
  std::vector<std::string> ours;
  std::vector<std::string> spare;
  for (const onnx::ValueInfo& input : graph.inputs) {
    theirs.push_back(input.name());
    if (!data.contains(input.name()) && !input_name::Accompanies(input.name()))
      open.push_back(input.name());
  }
  for (const auto& [name, tensor] : data) {
    ours.push_back(name);
    if (std::ranges::count(theirs, name) == 0) spare.push_back(name);
  }
  bool fits = !data.empty() && spare.size() == open.size() && open.size() <= 1;
  if (fits && !open.empty()) data[open[0]] = data.at(spare[0]);
  NamedTensors bound;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!fits) break;
    const std::string& name = input.name();
    const Tensor tensor =
        data.contains(name) ? data.at(name) : Accompaniment(name, data.begin()->second);
    fits = tensor.defined();
    if (fits) bound[name] = Fitted(input, tensor);
  }
  if (fits) return bound;
  for (std::string& name : theirs) name = QuoteFileText(name);
  throw BadInput("its inputs are {", absl::StrJoin(theirs, ", "), "}, but the data's are {",
                 absl::StrJoin(ours, ", "), "}. Give the data's inputs the file's names");
}

std::optional<int64_t> FixedBatchOf(const onnx::FileGraph& graph) {
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (const Shape shape = DeclaredShape(input); !shape.empty() && shape[0] > 0) return shape[0];
  }
  return std::nullopt;
}

}  // namespace lockstep
