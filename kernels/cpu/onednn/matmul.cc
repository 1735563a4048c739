#include <optional>

#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/onednn/layouts.h"
#include "kernels/cpu/onednn/packed_product.h"
#include "kernels/cpu/onednn/sequence.h"

namespace lockstep::cpu {
namespace {

// Nothing if oneDNN's fast kernels cannot read it as it lies.
std::optional<Matrices> AsGaplessStack(const TensorDesc& desc) {
  const std::optional<Matrices> stack = AsMatrices(desc);
  return stack && (stack->count == 1 || stack->step == stack->extent()) ? stack : std::nullopt;
}

dnnl::memory::desc Describe(const Matrices& stack, DType dtype, bool batched) {
  Shape shape = {stack.rows, stack.columns};
  Strides strides = stack.by_columns ? Strides{1, stack.pitch} : Strides{stack.pitch, 1};
  if (batched) {
    shape.insert(shape.begin(), stack.count);
    strides.insert(strides.begin(), stack.extent());
  }
  return {shape, DataTypeOf(dtype), strides};
}

void PlanProduct(const KernelSpec& spec, Sequence& steps) {
  Matrices a = AsMatrices(spec.inputs[0]).value();
  const Matrices b = AsMatrices(spec.inputs[1]).value();
  Matrices y = AsMatrices(spec.outputs[0]).value();
  MergeRows(a, b, y);
  const DType dtype = spec.inputs[0].dtype;
  Addend addend = Addend::kNone;
  if (spec.inputs.size() > 2) addend = IsBias(spec.inputs[2]) ? Addend::kBias : Addend::kOutput;
  if (addend == Addend::kOutput) steps.AddCopy(Input(2), spec.inputs[2], spec.outputs[0]);
  const bool batched = y.count > 1;
  if (dtype == DType::kF32 && !batched && PackingPays(b, addend)) {
    return PlanPackedProduct(a, b, y, addend, steps);
  }

  std::vector<Sequence::Binding> bindings = {
      {DNNL_ARG_SRC, Input(0)}, {DNNL_ARG_WEIGHTS, Input(1)}, {DNNL_ARG_DST, Output(0)}};
  dnnl::primitive_attr attributes = Sequence::Attributes();
  dnnl::memory::desc bias;
  if (addend == Addend::kBias) {
    bias = Describe({.rows = 1, .columns = y.columns, .pitch = y.columns}, spec.inputs[2].dtype,
                    batched);
    bindings.push_back({DNNL_ARG_BIAS, Input(2)});
  } else if (addend == Addend::kOutput) {
    dnnl::post_ops accumulate;
    accumulate.append_sum();
    attributes.set_post_ops(accumulate);
  }
  steps.Add(dnnl::matmul::primitive_desc(Sequence::Engine(), Describe(a, dtype, batched),
                                         Describe(b, dtype, batched), bias,
                                         Describe(y, spec.outputs[0].dtype, batched), attributes),
            bindings);
}

}  // namespace

void ChooseLayouts(const kernel::Matmul& /*op*/, KernelSpec& spec) {
  TensorDesc& a = spec.inputs[0];
  TensorDesc& b = spec.inputs[1];
  if (a.elements() == 0 || b.elements() == 0) return;
  if (!AsGaplessStack(b)) MakeRowMajor(b);
  // Only b may repeat, so that a has as many matrices as y.
  const std::optional<Matrices> left = AsGaplessStack(a);
  if (!left || (left->count * left->rows * left->columns != a.elements())) MakeRowMajor(a);
}

std::unique_ptr<Kernel> Prepare(const kernel::Matmul& /*op*/, const KernelSpec& spec, int threads) {
  const int64_t depth = spec.inputs[0].shape.back();
  threads = ThreadsForProducts(threads, spec.outputs[0].elements() * depth);
  return Sequence::Build("matmul", spec, threads, [&](Sequence& steps) {
    if (depth == 0 && spec.inputs.size() > 2) {
      steps.AddCopy(Input(2), spec.inputs[2], spec.outputs[0]);
    } else if (!PlanZerosIfEmpty(spec, steps)) {
      PlanProduct(spec, steps);
    }
  });
}

}  // namespace lockstep::cpu
