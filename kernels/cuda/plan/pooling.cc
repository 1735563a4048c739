#include "kernels/cuda/libraries/average_pool.h"
#include "kernels/cuda/plan/binding.h"
#include "kernels/cuda/plan/dnn_steps.h"
#include "kernels/cuda/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::cuda {
namespace {

PoolGeometry GeometryOf(const kernel::Pool& pool, const TensorDesc& x, const TensorDesc& y,
                        const TensorDesc& result) {
  PoolGeometry geometry = {.threads = result.elements(),
                           .channels = x.shape[1],
                           .channels_last = OrderOf(result) == ImageOrder::kChannelsLast};
  for (int axis = 0; axis < 2; ++axis) {
    geometry.image[axis] = SmallSize(x.shape[2 + axis]);
    geometry.pooled[axis] = SmallSize(y.shape[2 + axis]);
    geometry.size[axis] = SmallSize(pool.size[axis]);
    geometry.stride[axis] = SmallSize(pool.window.stride[axis]);
    geometry.padding[axis] = SmallSize(pool.window.padding[axis]);
  }
  return geometry;
}

void AddAverage(const kernel::Pool& op, Chain& chain, bool backward) {
  const Operand input = chain.Input(0);
  const Operand output = chain.Output(0);
  // The larger tensor's layout is never in doubt where the smaller one's is.
  const ImageOrder order = OrderOf(backward ? output.desc : input.desc);
  const TensorDesc from_desc = ImagesIn(order, input.desc.dtype, input.desc.shape);
  const TensorDesc to_desc = ImagesIn(order, input.desc.dtype, output.desc.shape);
  const Operand from = PlaceFor(chain, input, from_desc);
  const Operand to = PlaceFor(chain, output, to_desc);
  const auto pool = std::make_shared<AveragePool>(op, backward ? to_desc : from_desc,
                                                  backward ? from_desc : to_desc);
  CopyIfApart(chain, input, from);
  chain.Add([=, &handles = chain.context().handles](const Call& call) {
    if (backward) return pool->Backward(handles.dnn(call.stream), call.At(from), call.At(to));
    pool->Forward(handles.dnn(call.stream), call.At(from), call.At(to));
  });
  CopyIfApart(chain, to, output);
}

}  // namespace

void ChooseLayouts(const kernel::Pool& op, KernelSpec& spec, bool /*tf32*/) {
  if (op.mode == kernel::PoolMode::kAverage && spec.inputs[0].dtype != spec.outputs[0].dtype)
    WidenAll(spec);
  OrderImages(OrderOf(spec.inputs.back()), spec);
}

void Plan(const kernel::Pool& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  if (op.mode == kernel::PoolMode::kAverage) return AddAverage(op, chain, /*backward=*/false);
  const Operand x = chain.Input(0);
  const Operand y = chain.Output(0);
  const PoolGeometry geometry = GeometryOf(op, x.desc, y.desc, y.desc);
  chain.Launch(GridFor(geometry.threads), [=](const Call& call) {
    return MaxPoolArgs{geometry, Strided4dOf(call, x), Strided4dOf(call, y)};
  });
}

void Plan(const kernel::PoolGrad& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  if (op.mode == kernel::PoolMode::kAverage) return AddAverage(op, chain, /*backward=*/true);
  const Operand dy = chain.Input(0);
  const Operand x = chain.Input(1);
  const Operand dx = chain.Output(0);
  const PoolGeometry geometry = GeometryOf(op, x.desc, dy.desc, dx.desc);
  chain.Launch(GridFor(geometry.threads), [=](const Call& call) {
    return MaxPoolGradArgs{geometry, Strided4dOf(call, dy), Strided4dOf(call, x),
                           Strided4dOf(call, dx)};
  });
}

}  // namespace lockstep::cuda
