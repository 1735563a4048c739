// The kernels that map, reduce, move and draw elements.
#include <array>

#include "kernels/base/loops.h"
#include "kernels/base/rounding.h"
#include "kernels/gpu/plan/binding.h"
#include "kernels/gpu/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::gpu {
namespace {

std::vector<Operand> InputsOf(const Chain& chain) {
  std::vector<Operand> inputs(chain.spec().inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = chain.Input(i);
  return inputs;
}

ElementType ElementTypeOf(DType dtype) {
  using enum ElementType;
  constexpr std::array kTypes = {kByte, kByte, kI32, kI64, kBf16, kF32, kF64};
  static_assert(kTypes.size() == static_cast<size_t>(DType::kF64) + 1);
  return kTypes.at(static_cast<size_t>(dtype));
}

}  // namespace

void ChooseLayouts(const kernel::Elementwise& /*op*/, KernelSpec& spec) {
  const Axes order = LeadingAxisOrder(spec.inputs, spec.outputs[0].rank());
  for (TensorDesc& output : spec.outputs) output.strides = DenseStrides(output.shape, order);
}

void ChooseLayouts(const kernel::Reduce& /*op*/, KernelSpec& /*spec*/) {}
void ChooseLayouts(const kernel::ArgMax& /*op*/, KernelSpec& /*spec*/) {}
void ChooseLayouts(const kernel::Copy& /*op*/, KernelSpec& /*spec*/) {}

void ChooseLayouts(const kernel::Random& /*op*/, KernelSpec& spec) { MakeRowMajor(spec.inputs[0]); }

void Plan(const kernel::Elementwise& op, Chain& chain) {
  std::vector<Operand> outputs(chain.spec().outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = chain.Output(i);
  chain.Elementwise(op.expr, InputsOf(chain), outputs);
}

void Plan(const kernel::Reduce& op, Chain& chain) {
  chain.Reduce(op, InputsOf(chain), {chain.Output(0)});
}

void Plan(const kernel::Copy& op, Chain& chain) {
  Operand place = chain.Output(0);
  for (const Operand& input : InputsOf(chain)) {
    place.desc.shape = input.desc.shape;
    chain.Copy(input, place);
    if (place.desc.rank() == 0) return;
    place.offset +=
        input.desc.shape[op.axis] * place.desc.strides[op.axis] * SizeOf(place.desc.dtype);
  }
}

void Plan(const kernel::ArgMax& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  const Operand x = chain.Input(0);
  const Operand result = chain.Output(0);
  const RowTeams teams = TeamsFor(result.desc.elements(), x.desc.shape[op.axis]);
  const LoopNest rows =
      LoopsOver({x.desc.dtype, result.desc.shape, x.desc.strides}, result.desc, x.desc.AxisOrder());
  chain.Launch(GridFor(teams), [=, axis = op.axis](const Call& call) {
    return ArgMaxArgs{teams,
                      rows,
                      x.desc.strides[axis],
                      static_cast<Byte>(ElementTypeOf(x.desc.dtype)),
                      call.At(x),
                      call.At<Int64>(result)};
  });
}

void Plan(const kernel::Random& op, Chain& chain) {
  const Operand key = chain.Input(0);
  const Operand y = chain.Output(0);
  if (y.desc.elements() == 0) return;
  const LoopNest loops =
      LoopsOver({y.desc.dtype, y.desc.shape, op.strides}, y.desc, y.desc.AxisOrder());
  const int64_t length = loops.sizes[loops.count - 1];
  const int64_t threads = y.desc.elements() / length * DivideUp(length, kRandomWidth);
  chain.Launch(GridFor(threads), [=](const Call& call) {
    return RandomArgs{threads,   loops,
                      op.offset, op.strides.empty() ? 0 : op.strides[0],
                      op.stream, call.At<Int64>(key),
                      call.At(y)};
  });
}

}  // namespace lockstep::gpu
