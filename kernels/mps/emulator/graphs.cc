// The reference's kernels, in place of Metal Performance Shaders.
#include <algorithm>
#include <utility>

#include "kernels/mps/emulator/objects.h"
#include "kernels/reference/kernels.h"

namespace lockstep::mps::emulator {
namespace {

using Op = api::GraphSpec::Op;

TensorDesc StoredLayout(const api::GraphSpec& spec, size_t operand) {
  return TensorDesc::RowMajor(DType::kF32,
                              Shape(spec.shapes[operand].begin(), spec.shapes[operand].end()));
}

TensorDesc FactorOf(const api::GraphSpec& spec, size_t operand) {
  TensorDesc factor = StoredLayout(spec, operand);
  if (spec.transposed[operand]) {
    std::swap(factor.shape[1], factor.shape[2]);
    std::swap(factor.strides[1], factor.strides[2]);
  }
  return factor;
}

// MPSGraph works out a result's shape for itself.
bool ShapesAgree(const api::GraphSpec& spec) {
  if (spec.op == Op::kMatmul) {
    const Shape a = FactorOf(spec, 0).shape;
    const Shape b = FactorOf(spec, 1).shape;
    return a[2] == b[1] && (a[0] == b[0] || a[0] == 1 || b[0] == 1) &&
           spec.shapes[2] == std::vector{std::max(a[0], b[0]), a[1], b[2]};
  }
  const auto& x = spec.shapes[spec.op == Op::kConvInputGrad ? 2 : 0];
  const auto& weight = spec.shapes[spec.op == Op::kConvWeightGrad ? 2 : 1];
  const auto& y = spec.shapes[spec.op == Op::kConv ? 2 : spec.op == Op::kConvInputGrad ? 0 : 1];
  return x[1] == weight[1] * spec.groups &&
         y == std::vector{x[0], weight[0],
                          (x[2] + 2 * spec.padding_y - weight[2]) / spec.stride_y + 1,
                          (x[3] + 2 * spec.padding_x - weight[3]) / spec.stride_x + 1};
}

}  // namespace

std::string CheckGraph(const api::GraphSpec& spec, const std::array<api::Place, 3>& operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const TensorDesc layout = StoredLayout(spec, i);
    if (layout.rank() != (spec.op == Op::kMatmul ? 3 : 4) || layout.elements() == 0)
      return "an operand of a graph is empty, or has the wrong rank";
    const int64_t offset = operands[i].offset;
    if (offset < 0 || offset % SizeOf(DType::kF32) != 0 ||
        offset + layout.span_bytes() > static_cast<const Memory*>(operands[i].memory)->bytes())
      return "an operand of a graph is misaligned, or does not lie inside its buffer";
  }
  if (spec.op == Op::kMatmul && FactorOf(spec, 0).shape[2] > api::kDeepestProduct)
    return "a product is too deep for MPSGraph";
  return ShapesAgree(spec) ? "" : "the shapes of a graph do not agree";
}

void RunGraph(const api::GraphSpec& spec, const std::array<api::Place, 3>& operands) {
  reference::Views in;
  for (size_t i = 0; i < operands.size(); ++i) {
    TensorDesc layout = StoredLayout(spec, i);
    if (spec.op == Op::kMatmul && i < 2) {
      layout = FactorOf(spec, i);
      layout = layout.BroadcastTo({spec.shapes[2][0], layout.shape[1], layout.shape[2]});
    }
    in.emplace_back(layout, operands[i].memory->contents() + operands[i].offset);
  }
  const reference::Views out = {in.back()};
  in.pop_back();
  const kernel::Conv conv = {{{spec.stride_y, spec.stride_x}, {spec.padding_y, spec.padding_x}},
                             spec.groups};
  switch (spec.op) {
    case Op::kMatmul:
      return reference::Run(kernel::Matmul{}, in, out);
    case Op::kConv:
      return reference::Run(conv, in, out);
    case Op::kConvInputGrad:
      return reference::Run(kernel::ConvInputGrad{conv}, in, out);
    case Op::kConvWeightGrad:
      return reference::Run(kernel::ConvWeightGrad{conv}, in, out);
  }
}

}  // namespace lockstep::mps::emulator
