#include "engine/ops/definition.h"

#include <numeric>

namespace lockstep {

void Expect(const OpCall& call, bool holds, std::string_view expected) {
  if (holds) return;
  std::string got;
  for (const TensorType& input : call.inputs) {
    absl::StrAppend(&got, got.empty() ? ", but got " : ", ", ToString(input));
  }
  throw BadInput("expected ", expected, got);
}

int AxisOf(const OpCall& call) {
  const int64_t axis = call.attributes.Int("axis");
  Expect(call, axis >= 0 && axis < std::ssize(call.inputs[0].shape), "an axis of the input");
  return static_cast<int>(axis);
}

ShardingRule AlignedDims(const OpCall& call, const Axes& whole) {
  std::vector<int> labels(call.outputs[0].shape.size());
  std::iota(labels.begin(), labels.end(), 0);
  for (int64_t axis : whole) labels[axis] = ShardingRule::kWhole;
  return {std::vector(call.inputs.size(), labels), std::vector(call.outputs.size(), labels)};
}

void LocalizeShape(Attributes& attributes, const Types& shards, const Shape& /*origin*/) {
  attributes.Set("shape", shards[0].shape);
}

DType DTypeOf(const OpCall& call) {
  const std::optional<DType> dtype = ParseDType(call.attributes.Text("dtype"));
  if (!dtype) throw BadInput("unknown type \"", call.attributes.Text("dtype"), "\"");
  return *dtype;
}

Attributes WindowAttributes(const kernel::Window& window) {
  return {{"stride", Shape{window.stride[0], window.stride[1]}},
          {"padding", Shape{window.padding[0], window.padding[1]}}};
}

kernel::Window WindowOf(const Attributes& attributes) {
  return {PairOf(attributes, "stride"), PairOf(attributes, "padding")};
}

std::array<int64_t, 2> PairOf(const Attributes& attributes, std::string_view name) {
  const std::vector<int64_t>& values = attributes.Ints(name);
  if (values.size() != 2) throw BadInput("the ", name, " must be a height and a width");
  CheckShape(values);
  return {values[0], values[1]};
}

Shape SlideWindow(const Shape& image, int64_t channels, std::array<int64_t, 2> size,
                  const kernel::Window& window) {
  Shape result = {image[0], channels};
  for (int i = 0; i < 2; ++i) {
    if (size[i] < 1 || window.stride[i] < 1) throw BadInput("sizes and strides start at 1");
    const int64_t padded = image[2 + i] + 2 * window.padding[i];
    if (image[2 + i] == 0 || padded < size[i]) {
      throw BadInput("a ", size[0], "x", size[1], " window does not fit a ", image[2], "x",
                     image[3], " image");
    }
    result.push_back((padded - size[i]) / window.stride[i] + 1);
  }
  return result;
}

}  // namespace lockstep
