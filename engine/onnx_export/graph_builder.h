#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/graph/attributes.h"
#include "kernels/base/shape.h"
#include "proto/onnx.pb.h"

namespace lockstep::onnx_export {

// A number that depends on the inputs' shape: its factors of 1, batch, length and batch × length.
template <typename T>
struct Varying {
  std::array<T, 4> factors = {};

  bool is_fixed() const { return factors[1] == 0 && factors[2] == 0 && factors[3] == 0; }
  Varying operator+(Varying other) const {
    for (size_t i = 0; i < factors.size(); ++i) other.factors[i] += factors[i];
    return other;
  }
  auto operator<=>(const Varying&) const = default;
};
using Size = Varying<int64_t>;
using Sizes = std::vector<Size>;

onnx::Tensor::DataType OnnxTypeOf(DType dtype);

// Adds nodes to an ONNX graph. Values are known by their names, and equal constants are shared.
class GraphBuilder {
 public:
  explicit GraphBuilder(onnx::Graph& graph) : graph_(graph) {}

  // That name, or one like it that is not yet taken.
  std::string Claim(const std::string& name);
  // The input whose first axes are the batch and the length.
  void MeasureFrom(std::string input) { measured_ = std::move(input); }
  // Later nodes are named after this module.
  void EnterScope(std::string scope) { scope_ = std::move(scope); }

  std::string Add(const std::string& op, const std::vector<std::string>& inputs,
                  const Attributes& attributes = {});
  std::string Cast(const std::string& x, DType to);
  // Gives a value a name that has been claimed.
  void Rename(const std::string& x, const std::string& name);

  std::string Constant(const TensorType& type, const std::vector<double>& values);
  std::string Scalar(DType dtype, double value) { return Constant({dtype, {}}, {value}); }
  std::string Scalar(DType dtype, const Varying<double>& value);
  // Both are int64 vectors.
  std::string List(const std::vector<int64_t>& values);
  std::string List(const Sizes& sizes);
  // An int64 scalar.
  std::string SizeOfAxis(const std::string& x, int64_t axis);

 private:
  std::string RawConstant(const TensorType& type, std::string bytes);
  // The int64 scalar that a factor of a Varying multiplies.
  std::string Term(size_t factor);

  onnx::Graph& graph_;
  std::string measured_;
  std::string scope_;
  std::set<std::string> names_;
  std::map<std::string, int> next_suffix_;
  std::map<std::pair<std::string, std::string>, std::string> constants_;  // By type and bytes.
  std::map<Sizes, std::string> lists_;
  std::array<std::string, 4> terms_;
};

}  // namespace lockstep::onnx_export
