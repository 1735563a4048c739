#include "engine/graph/op_def.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

std::vector<int> Labels(std::string_view term, size_t rank) {
  constexpr std::string_view kEllipsis = "...";
  constexpr int kFirstUnnamedLabel = 256;
  std::vector<int> labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term[i] != '.') {
      labels.push_back(term[i] == '_' ? ShardingRule::kWhole : term[i]);
      continue;
    }
    const auto count = static_cast<int>(rank + kEllipsis.size() - term.size());
    for (int dim = 0; dim < count; ++dim) labels.push_back(kFirstUnnamedLabel + dim);
    i += kEllipsis.size() - 1;
  }
  return labels;
}

std::vector<std::vector<int>> LabelOperands(std::string_view side, const Types& operands) {
  const std::vector<std::string_view> terms = absl::StrSplit(side, ',');
  std::vector<std::vector<int>> labels;
  labels.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    labels.push_back(Labels(terms.at(i), operands[i].shape.size()));
  }
  return labels;
}

Types InferMixed(OpCall call) {
  for (TensorType& input : call.inputs) {
    if (input.dtype == DType::kBf16) input.dtype = DType::kF32;
  }
  Types outputs = call.op.infer(call);
  for (int64_t index : call.attributes.Ints(kBf16Outputs)) {
    if (index < 0 || index >= std::ssize(outputs)) throw BadInput("has no output ", index);
    outputs[index].dtype = DType::kBf16;
  }
  return outputs;
}

}  // namespace

ShardingRule Einsum(std::string_view equation, const OpCall& call) {
  const size_t arrow = equation.find("->");
  return {LabelOperands(equation.substr(0, arrow), call.inputs),
          LabelOperands(equation.substr(arrow + 2), call.outputs)};
}

void CheckShape(const Shape& shape) {
  double elements = 1;
  for (int64_t size : shape) {
    if (size < 0) throw BadInput("the shape ", ToString(shape), " has a negative size");
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (elements > 0x1p48) {
    throw BadInput("a tensor of shape ", ToString(shape), " is past the limit of 2^48 elements");
  }
}

OpCall MakeCall(const OpDef& op, const Attributes& attributes, Types inputs) {
  OpCall call = {op, attributes, std::move(inputs)};
  try {
    const auto count = std::ssize(call.inputs);
    if (count < op.inputs.least || count > op.inputs.most) {
      throw BadInput("cannot take ", count, " inputs");
    }
    call.outputs = attributes.Has(kBf16Outputs) ? InferMixed(call) : op.infer(call);
    for (const TensorType& output : call.outputs) CheckShape(output.shape);
  } catch (const Error& error) {
    throw BadInput(op.name, ": ", error.what());
  }
  return call;
}

}  // namespace lockstep
