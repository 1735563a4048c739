#include "engine/onnx_export/graph_builder.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace lockstep::onnx_export {
namespace {

void SetAttribute(const Attribute& value, onnx::Attribute& to) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    to.set_type(onnx::Attribute::INT);
    to.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    to.set_type(onnx::Attribute::FLOAT);
    to.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    to.set_type(onnx::Attribute::STRING);
    to.set_s(*text);
  } else {
    const auto& list = std::get<std::vector<int64_t>>(value);
    to.set_type(onnx::Attribute::INTS);
    to.mutable_ints()->Assign(list.begin(), list.end());
  }
}

}  // namespace

onnx::Tensor::DataType OnnxTypeOf(DType dtype) {
  // In DType's order.
  constexpr std::array kTypes = {onnx::Tensor::BOOL,  onnx::Tensor::UINT8,    onnx::Tensor::INT32,
                                 onnx::Tensor::INT64, onnx::Tensor::BFLOAT16, onnx::Tensor::FLOAT,
                                 onnx::Tensor::DOUBLE};
  return kTypes.at(static_cast<size_t>(dtype));
}

std::string GraphBuilder::Claim(const std::string& name) {
  std::string unique = name;
  while (!names_.insert(unique).second) unique = absl::StrCat(name, "_", ++next_suffix_[name]);
  return unique;
}

std::string GraphBuilder::Add(const std::string& op, const std::vector<std::string>& inputs,
                              const Attributes& attributes) {
  std::string name = Claim(absl::StrCat(scope_.empty() ? "" : "/", scope_, "/", op));
  onnx::Node& node = *graph_.add_node();
  node.set_op_type(op);
  node.set_name(name);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(name);
  for (const auto& [key, value] : attributes.entries()) {
    onnx::Attribute& attribute = *node.add_attribute();
    attribute.set_name(key);
    SetAttribute(value, attribute);
  }
  return name;
}

std::string GraphBuilder::Cast(const std::string& x, DType to) {
  return Add("Cast", {x}, {{"to", int64_t{OnnxTypeOf(to)}}});
}

void GraphBuilder::Rename(const std::string& x, const std::string& name) {
  Add("Identity", {x});
  graph_.mutable_node()->rbegin()->set_output(0, name);
}

// As a node, so that whoever trains the file does not take it for a parameter.
std::string GraphBuilder::RawConstant(const TensorType& type, std::string bytes) {
  const auto [entry, is_new] = constants_.try_emplace({ToString(type), bytes});
  if (!is_new) return entry->second;
  entry->second = Add("Constant", {});
  onnx::Attribute& attribute = *graph_.mutable_node()->rbegin()->add_attribute();
  attribute.set_name("value");
  attribute.set_type(onnx::Attribute::TENSOR);
  onnx::Tensor& tensor = *attribute.mutable_t();
  tensor.set_data_type(OnnxTypeOf(type.dtype));
  tensor.mutable_dims()->Assign(type.shape.begin(), type.shape.end());
  tensor.set_raw_data(std::move(bytes));
  return entry->second;
}

std::string GraphBuilder::Constant(const TensorType& type, const std::vector<double>& values) {
  std::string bytes(type.bytes(), '\0');
  for (int64_t i = 0; i < std::ssize(values); ++i)
    StoreElement(type.dtype, bytes.data(), i, values[i]);
  return RawConstant(type, std::move(bytes));
}

std::string GraphBuilder::Scalar(DType dtype, const Varying<double>& value) {
  if (value.is_fixed()) return Scalar(dtype, value.factors[0]);
  const DType wide = std::max(dtype, IsFloat(dtype) ? DType::kF32 : DType::kI64);
  std::string sum = Scalar(wide, value.factors[0]);
  for (size_t i = 1; i < value.factors.size(); ++i) {
    if (value.factors[i] == 0) continue;
    sum = Add("Add", {sum, Add("Mul", {Cast(Term(i), wide), Scalar(wide, value.factors[i])})});
  }
  return wide == dtype ? sum : Cast(sum, dtype);
}

std::string GraphBuilder::List(const std::vector<int64_t>& values) {
  return RawConstant(
      {DType::kI64, {std::ssize(values)}},
      std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t)));
}

std::string GraphBuilder::List(const Sizes& sizes) {
  std::string& sum = lists_[sizes];
  if (!sum.empty()) return sum;
  for (size_t i = 0; i < terms_.size(); ++i) {
    std::vector<int64_t> factors;
    for (const Size& size : sizes) factors.push_back(size.factors[i]);
    if (i == 0) {
      sum = List(factors);
    } else if (std::ranges::count(factors, 0) < std::ssize(factors)) {
      sum = Add("Add", {sum, Add("Mul", {Term(i), List(factors)})});
    }
  }
  return sum;
}

std::string GraphBuilder::SizeOfAxis(const std::string& x, int64_t axis) {
  return Add("Gather", {Add("Shape", {x}), Scalar(DType::kI64, static_cast<double>(axis))});
}

std::string GraphBuilder::Term(size_t factor) {
  std::string& term = terms_[factor];
  if (!term.empty()) return term;
  return term = factor == 3 ? Add("Mul", {Term(1), Term(2)})
                            : SizeOfAxis(measured_, static_cast<int64_t>(factor) - 1);
}

}  // namespace lockstep::onnx_export
