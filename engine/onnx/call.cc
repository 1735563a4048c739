#include "engine/onnx/call.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/onnx/arrays.h"
#include "engine/onnx/operators.h"
#include "engine/ops/indexing.h"
#include "engine/passes/constants.h"

namespace lockstep {
namespace {

// Past any size, and yet sums of a few cannot overflow. Files write "to the end" as 2^63 - 1.
int64_t Bounded(double number) {
  return static_cast<int64_t>(std::clamp(RoundTo(DType::kI64, number), -0x1p50, 0x1p50));
}

}  // namespace

const Tensor& OnnxCall::operator[](int input) const {
  if (!Has(input) || inputs[input].size() != 1)
    throw BadInput("input ", input, " must be a tensor");
  return inputs[input][0];
}

Tensors OnnxCall::All() const {
  Tensors all = {(*this)[0]};
  for (int i = 1; i < node.input_size(); ++i) all.push_back((*this)[i]);
  return all;
}

std::vector<double> OnnxCall::KnownReals(int input) const {
  if (std::optional<std::vector<double>> values = KnownValues((*this)[input]))
    return std::move(*values);
  throw BadInput(
      "input ", input, ", ", QuoteFileText(node.input(input)),
      ", depends on the data or the weights, but may depend only on shapes and constants");
}

Integers OnnxCall::Known(int input) const {
  Integers values;
  for (double value : KnownReals(input)) values.push_back(Bounded(value));
  return values;
}

double OnnxCall::KnownNumber(int input) const {
  if ((*this)[input].elements() != 1) throw BadInput("input ", input, " must be one number");
  return KnownReals(input)[0];
}

std::optional<Integers> OnnxCall::List(std::string_view attribute, int input) const {
  if (Has(input)) return Known(input);
  return Find(attribute) != nullptr ? std::optional(Ints(attribute)) : std::nullopt;
}

const onnx::Attribute* OnnxCall::Find(std::string_view attribute) const {
  const auto found = std::ranges::find(node.attribute(), attribute, &onnx::Attribute::name);
  return found == node.attribute().end() ? nullptr : &*found;
}

int64_t OnnxCall::Int(std::string_view attribute, std::optional<int64_t> preset) const {
  if (const onnx::Attribute* found = Find(attribute))
    return Bounded(static_cast<double>(found->i()));
  if (!preset) throw BadInput("it lacks the attribute ", attribute);
  return *preset;
}

double OnnxCall::Real(std::string_view attribute, double preset) const {
  const onnx::Attribute* found = Find(attribute);
  return found != nullptr ? found->f() : preset;
}

Integers OnnxCall::Ints(std::string_view attribute) const {
  Integers values;
  if (const onnx::Attribute* found = Find(attribute)) {
    for (int64_t value : found->ints()) values.push_back(Bounded(static_cast<double>(value)));
  }
  return values;
}

std::string_view OnnxCall::Choice(std::string_view attribute,
                                  std::initializer_list<std::string_view> choices) const {
  const onnx::Attribute* found = Find(attribute);
  const auto* choice = found != nullptr ? std::ranges::find(choices, found->s()) : choices.begin();
  if (choice != choices.end()) return *choice;
  throw BadInput("the ", attribute, " ", QuoteFileText(found->s()),
                 " is not supported. These are: ", absl::StrJoin(choices, ", "));
}

Tensor LiteralOf(const StoredArray& array) {
  if (NumElements(array.shape) > kMostLiteralElements) {
    throw BadInput("a constant of shape ", ToString(array.shape), " is past the limit of ",
                   kMostLiteralElements, " elements. Make it an initializer");
  }
  return Literal({onnx::ComputedType(array.encoding), array.shape}, onnx::ValuesOf(array));
}

Tensor LiteralOf(const Integers& values, const Shape& shape) {
  return Literal({DType::kI64, shape}, {values.begin(), values.end()});
}

Tensor Unflatten(const Tensor& x, int64_t axis, const Shape& sizes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + x.Axis(axis)), sizes.begin(), sizes.end());
  return Reshape(x, shape);
}

Tensor Flatten(const Tensor& x, int64_t first, int64_t end) {
  if (first < 0 || first > end || end > x.rank())
    throw BadInput(ToString(x.type()), " has no axes from ", first, " to ", end);
  Shape shape = x.shape();
  const int64_t size = NumElements(Shape(shape.begin() + first, shape.begin() + end));
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), size);
  return Reshape(x, shape);
}

const std::map<std::string, OnnxOperator>& OnnxOperators::All() {
  static const auto* const all = [] {
    auto* table = new OnnxOperators();
    for (const auto add : {AddElementwiseOperators, AddIndexOperators, AddLayerOperators,
                           AddRecurrentOperators, AddReductionOperators, AddShapeOperators}) {
      add(*table);
    }
    return table;
  }();
  return all->table_;
}

const OnnxOperator* OnnxOperators::Find(const onnx::Node& node) {
  const auto found = All().find(node.op_type());
  return found != All().end() && onnx::IsStandardDomain(node.domain()) ? &found->second : nullptr;
}

}  // namespace lockstep
