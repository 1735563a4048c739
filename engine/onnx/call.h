#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/onnx/onnx_graph.h"
#include "engine/tensor/tensor.h"
#include "kernels/base/error.h"

namespace lockstep {

using Integers = std::vector<int64_t>;

// A node, with the tensors that it is run on. What it lacks, or has in another form, throws.
struct OnnxCall {
  const onnx::Node& node;
  int64_t opset = 0;
  std::vector<Tensors> inputs;  // One tensor, those of a sequence, or none if it is left out.
  bool training = false;
  bool has_statistics = false;  // Its last two inputs are state that only it reads.

  bool Has(int input) const { return input < node.input_size() && !node.input(input).empty(); }
  const Tensor& operator[](int input) const;
  Tensor Optional(int input) const { return Has(input) ? (*this)[input] : Tensor(); }
  Tensors All() const;
  bool Wants(int output) const {
    return output < node.output_size() && !node.output(output).empty();
  }

  // An input that must be known when the graph is built.
  std::vector<double> KnownReals(int input) const;
  Integers Known(int input) const;
  double KnownNumber(int input) const;
  // What older opsets have as an attribute, and newer ones as such an input.
  std::optional<Integers> List(std::string_view attribute, int input) const;

  // Null if it is absent.
  const onnx::Attribute* Find(std::string_view attribute) const;
  int64_t Int(std::string_view attribute, std::optional<int64_t> preset = std::nullopt) const;
  double Real(std::string_view attribute, double preset) const;
  Integers Ints(std::string_view attribute) const;  // Empty if it is absent.
  // The first of the choices is the default.
  std::string_view Choice(std::string_view attribute,
                          std::initializer_list<std::string_view> choices) const;
};

// As a constant of the graph.
Tensor LiteralOf(const StoredArray& array);
Tensor LiteralOf(const Integers& values, const Shape& shape);

// x with that axis as several, or with those from `first` up to `end` as one.
Tensor Unflatten(const Tensor& x, int64_t axis, const Shape& sizes);
Tensor Flatten(const Tensor& x, int64_t first, int64_t end);

}  // namespace lockstep
