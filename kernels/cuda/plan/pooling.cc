#include "kernels/cuda/libraries/average_pool.h"
#include "kernels/cuda/plan/dnn_steps.h"
#include "kernels/cuda/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::cuda {

void Chain::AddAverage(const kernel::Pool& op, bool backward) {
  const Operand input = Input(0);
  const Operand output = Output(0);
  // The larger tensor's layout is never in doubt where the smaller one's is.
  const ImageOrder order = gpu::OrderOf(backward ? output.desc : input.desc);
  const TensorDesc from_desc = ImagesIn(order, input.desc.dtype, input.desc.shape);
  const TensorDesc to_desc = ImagesIn(order, input.desc.dtype, output.desc.shape);
  const Operand from = PlaceFor(*this, input, from_desc);
  const Operand to = PlaceFor(*this, output, to_desc);
  const auto pool = std::make_shared<AveragePool>(op, backward ? to_desc : from_desc,
                                                  backward ? from_desc : to_desc);
  CopyIfApart(*this, input, from);
  Add([=, &handles = context_.handles](const Call& call) {
    cudnnHandle_t handle = handles.dnn(GpuStream::Of(call.stream));
    if (backward) return pool->Backward(handle, call.At(from), call.At(to));
    pool->Forward(handle, call.At(from), call.At(to));
  });
  CopyIfApart(*this, to, output);
}

void ChooseLayouts(const kernel::Pool& op, KernelSpec& spec, bool /*tf32*/) {
  if (op.mode == kernel::PoolMode::kAverage && spec.inputs[0].dtype != spec.outputs[0].dtype)
    WidenAll(spec);
  gpu::ChooseLayouts(op, spec);
}

}  // namespace lockstep::cuda
