#include "kernels/mps/chain.h"

#include <algorithm>

#include "kernels/base/rounding.h"
#include "kernels/gpu/plan/binding.h"
#include "kernels/gpu/plan/images.h"
#include "kernels/layouts.h"
#include "kernels/mps/runtime/queue.h"
#include "kernels/mps/source/arguments.h"

namespace lockstep::gpu {
MPS_KERNELS(GPU_NAME_KERNEL)
}

namespace lockstep::mps {
namespace {

using gpu::Call;
using gpu::Operand;

bool IsGapless(const Matrices& stack) {
  return stack.pitch == (stack.by_columns ? stack.rows : stack.columns) &&
         (stack.count == 1 || stack.step == stack.extent());
}

std::vector<int64_t> StoredShape(const Matrices& stack) {
  if (stack.by_columns) return {stack.count, stack.columns, stack.rows};
  return {stack.count, stack.rows, stack.columns};
}

gpu::MatrixStack StackOf(const Matrices& stack) {
  return {.step = stack.step,
          .row_stride = stack.OffsetOf(1, 0),
          .column_stride = stack.OffsetOf(0, 1),
          .rows = gpu::SmallSize(stack.rows),
          .columns = gpu::SmallSize(stack.columns)};
}

std::vector<int64_t> SizesOf(const TensorDesc& desc) {
  return {desc.shape.begin(), desc.shape.end()};
}

// One matrix, row-major, that repeats to fill that stack.
TensorDesc Repeating(const TensorDesc& stack) {
  return TensorDesc::RowMajor(stack.dtype, Shape(stack.shape.end() - 2, stack.shape.end()))
      .BroadcastTo(stack.shape);
}

}  // namespace

void ChooseLayouts(const kernel::Matmul& /*op*/, KernelSpec& spec) {
  if (spec.inputs[0].elements() == 0 || spec.inputs[1].elements() == 0) return;
  for (TensorDesc* factor : {&spec.inputs[0], &spec.inputs[1]}) {
    Widen(*factor);
    const std::optional<Matrices> stack = AsMatrices(*factor);
    if (stack && IsGapless(*stack)) continue;
    *factor = stack && stack->count == 1 ? Repeating(*factor)
                                         : TensorDesc::RowMajor(factor->dtype, factor->shape);
  }
}

void ChooseLayouts(const kernel::Conv& /*op*/, KernelSpec& spec) {
  WidenAll(spec);
  gpu::OrderImages(gpu::ImageOrder::kChannelsFirst, spec);
}

void Chain::AddGraph(const api::GraphSpec& spec, const Operand& result) {
  Add([&graph = functions_.GraphFor(spec), result](const Call& call) {
    Queue::Of(call.stream)
        .Add(graph, {call.args.inputs[0], call.args.inputs[1], call.Find(result)});
  });
}

void Chain::AddDeepProduct(const Matrices& a, const Matrices& b, const Matrices& y,
                           const Operand& result) {
  const Matrices flipped = {b.count, b.columns, b.rows, !b.by_columns, b.pitch, b.step};
  const gpu::DeepProductArgs shapes = {StackOf(a), StackOf(flipped), StackOf(y)};
  const int64_t tiles = DivideUp(y.rows, gpu::kTile) * DivideUp(y.columns, gpu::kTile);
  Launch({.blocks = y.count * tiles, .shared_bytes = gpu::kTileSharedBytes},
         [shapes, first = Input(0), second = Input(1), result](const Call& call) {
           gpu::DeepProductArgs args = shapes;
           args.a.floats = FloatsOf(call, first);
           args.b_transposed.floats = FloatsOf(call, second);
           args.y.floats = FloatsOf(call, result);
           return args;
         });
}

void Chain::AddProduct(const Operand& y) {
  Matrices a = AsMatrices(spec().inputs[0]).value();
  const Matrices b = AsMatrices(spec().inputs[1]).value();
  Matrices result = AsMatrices(y.desc).value();
  MergeRows(a, b, result);
  if (a.columns > api::kDeepestProduct) return AddDeepProduct(a, b, result, y);
  // A graph gives one product of two factors that both repeat.
  const bool repeats = std::max(a.count, b.count) < result.count;
  const Operand place = repeats ? Temporary(Repeating(y.desc)) : y;
  AddGraph({.op = api::GraphSpec::Op::kMatmul,
            .shapes = {StoredShape(a),
                       StoredShape(b),
                       {std::max(a.count, b.count), result.rows, result.columns}},
            .transposed = {a.by_columns, b.by_columns}},
           place);
  if (repeats) Copy(place, y);
}

void Chain::AddConvolution(const Operand& result) {
  using Op = api::GraphSpec::Op;
  api::GraphSpec graph = {
      .op = kernel::IsAnyOf<kernel::Conv>(spec().op)            ? Op::kConv
            : kernel::IsAnyOf<kernel::ConvInputGrad>(spec().op) ? Op::kConvInputGrad
                                                                : Op::kConvWeightGrad,
      .shapes = {SizesOf(spec().inputs[0]), SizesOf(spec().inputs[1]), SizesOf(result.desc)}};
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.groups; }) {
          graph.stride_y = op.window.stride[0];
          graph.stride_x = op.window.stride[1];
          graph.padding_y = op.window.padding[0];
          graph.padding_x = op.window.padding[1];
          graph.groups = op.groups;
        }
      },
      spec().op);
  AddGraph(graph, result);
}

void Chain::AddAverage(const kernel::Pool& op, bool backward) {
  const Operand from = Input(0);
  const Operand to = Output(0);
  const gpu::PoolGeometry pool = backward ? gpu::GeometryOf(op, to.desc, from.desc, to.desc)
                                          : gpu::GeometryOf(op, from.desc, to.desc, to.desc);
  if (backward) {
    return Launch(gpu::GridFor(pool.threads), [=](const Call& call) {
      return gpu::AveragePoolGradArgs{pool, Strided4dOf(call, from), Strided4dOf(call, to)};
    });
  }
  Launch(gpu::GridFor(pool.threads), [=](const Call& call) {
    return gpu::AveragePoolArgs{pool, Strided4dOf(call, from), Strided4dOf(call, to)};
  });
}

}  // namespace lockstep::mps
