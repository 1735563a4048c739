
#include <optional>
#include <utility>

#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/onednn/layouts.h"
#include "kernels/cpu/onednn/matrices.h"
#include "kernels/cpu/onednn/packed_product.h"
#include "kernels/cpu/onednn/sequence.h"

namespace lockstep::cpu {
namespace {

// Whether one row stands for all of an addend.
bool IsBias(const TensorDesc& addend) {
  return addend.SameLayout(
      TensorDesc::RowMajor(addend.dtype, {addend.shape.back()}).BroadcastTo(addend.shape));
}

void PlanProduct(const KernelSpec& spec, Sequence& steps) {
  Matrices a = AsMatrices(spec.inputs[0]).value();
  const Matrices b = AsMatrices(spec.inputs[1]).value();
  Matrices y = AsMatrices(spec.outputs[0]).value();
  if (b.count == 1 && !a.by_columns) {  // One tall product is faster than many short ones.
    a.rows *= std::exchange(a.count, 1);
    y.rows *= std::exchange(y.count, 1);
  }
  Addend addend = Addend::kNone;
  if (spec.inputs.size() > 2) addend = IsBias(spec.inputs[2]) ? Addend::kBias : Addend::kOutput;
  if (addend == Addend::kOutput) steps.AddCopy(Input(2), spec.inputs[2], spec.outputs[0]);
  const bool batched = y.count > 1;
  if (!batched && PackingPays(b, addend)) return PlanPackedProduct(a, b, addend, steps);

  std::vector<Sequence::Binding> bindings = {
      {DNNL_ARG_SRC, Input(0)}, {DNNL_ARG_WEIGHTS, Input(1)}, {DNNL_ARG_DST, Output(0)}};
  dnnl::primitive_attr attributes = Sequence::Attributes();
  dnnl::memory::desc bias;
  if (addend == Addend::kBias) {
    bias = Matrices{.rows = 1, .columns = y.columns, .pitch = y.columns}.Describe(batched);
    bindings.push_back({DNNL_ARG_BIAS, Input(2)});
  } else if (addend == Addend::kOutput) {
    dnnl::post_ops accumulate;
    accumulate.append_sum();
    attributes.set_post_ops(accumulate);
  }
  steps.Add(
      dnnl::matmul::primitive_desc(Sequence::Engine(), a.Describe(batched), b.Describe(batched),
                                   bias, y.Describe(batched), attributes),
      bindings);
}

}  // namespace

void ChooseLayouts(const kernel::Matmul& /*op*/, KernelSpec& spec) {
  TensorDesc& a = spec.inputs[0];
  TensorDesc& b = spec.inputs[1];
  if (a.elements() == 0 || b.elements() == 0) return;
  if (!AsMatrices(b)) MakeRowMajor(b);
  // Only b may repeat, so that a has as many matrices as y.
  const std::optional<Matrices> left = AsMatrices(a);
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
