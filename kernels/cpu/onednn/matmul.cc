
#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/onednn/layouts.h"
#include "kernels/cpu/onednn/sequence.h"
#include "kernels/cpu/simd/operands.h"

namespace lockstep::cpu {
namespace {

// An operand as `count` matrices that lie by rows or by columns.
struct Matrices {
  int64_t count = 1;  // 1 too if one matrix repeats.
  int64_t rows = 0;
  int64_t columns = 0;
  bool by_columns = false;
  int64_t pitch = 0;  // From one row, or column, to the next.

  dnnl::memory::desc Describe(bool batched) const {
    Shape shape = {rows, columns};
    Strides strides = by_columns ? Strides{1, pitch} : Strides{pitch, 1};
    if (batched) {
      shape.insert(shape.begin(), count);
      strides.insert(strides.begin(), pitch * (by_columns ? columns : rows));
    }
    return {shape, dnnl::memory::data_type::f32, strides};
  }
};

// Nothing if oneDNN's fast kernels cannot read it as it lies.
std::optional<Matrices> AsMatrices(const TensorDesc& desc) {
  const int64_t rows = desc.shape[desc.rank() - 2];
  const int64_t columns = desc.shape.back();
  const std::optional<TensorDesc> stack =
      desc.Reshaped({desc.elements() / (rows * columns), rows, columns});
  if (!stack) return std::nullopt;
  const int64_t count = stack->strides[0] == 0 ? 1 : stack->shape[0];
  for (const bool by_columns : {false, true}) {
    const size_t inner = by_columns ? 1 : 2;
    const size_t outer = 3 - inner;
    const int64_t length = stack->shape[inner];
    const int64_t pitch = stack->shape[outer] == 1 ? length : stack->strides[outer];
    if ((length == 1 || stack->strides[inner] == 1) && pitch >= length &&
        (count == 1 || stack->strides[0] == pitch * stack->shape[outer])) {
      return Matrices{count, rows, columns, by_columns, pitch};
    }
  }
  return std::nullopt;
}

// Whether one row stands for all of an addend.
bool IsBias(const TensorDesc& addend) {
  return addend.SameLayout(
      TensorDesc::RowMajor(addend.dtype, {addend.shape.back()}).BroadcastTo(addend.shape));
}

// oneDNN may read b where it lies. Rows that are a multiple of 4 KiB apart then share one set of
// the cache, which halves the speed. So such a b is packed first, in panels of this many columns.
std::optional<int64_t> PanelColumns(const Matrices& a, const Matrices& b) {
  constexpr int64_t kPageFloats = 1024;
  constexpr int64_t kLeastRepayingRows = 64;
  constexpr int64_t kPanelFloats = int64_t{1} << 20;
  constexpr int64_t kColumnGroup = 256;
  const bool packs_it_itself =
      b.columns >= kPageFloats && std::has_single_bit(static_cast<uint64_t>(b.columns));
  if (a.count > 1 || a.rows < kLeastRepayingRows || b.by_columns || b.pitch % kPageFloats != 0 ||
      packs_it_itself) {
    return std::nullopt;
  }
  return RoundUp(std::max<int64_t>(kPanelFloats / b.rows, 1), kColumnGroup);
}

void PlanProduct(const KernelSpec& spec, Sequence& steps) {
  Matrices a = AsMatrices(spec.inputs[0]).value();
  Matrices b = AsMatrices(spec.inputs[1]).value();
  Matrices y = AsMatrices(spec.outputs[0]).value();
  if (b.count == 1 && !a.by_columns) {  // One tall product is faster than many short ones.
    a.rows *= std::exchange(a.count, 1);
    y.rows *= std::exchange(y.count, 1);
  }
  const bool batched = y.count > 1;
  const bool has_bias = spec.inputs.size() > 2 && IsBias(spec.inputs[2]);
  dnnl::primitive_attr attributes = Sequence::Attributes();
  if (spec.inputs.size() > 2 && !has_bias) {
    steps.AddCopy(Input(2), spec.inputs[2], spec.outputs[0]);
    dnnl::post_ops accumulate;
    accumulate.append_sum();
    attributes.set_post_ops(accumulate);
  }

  const int64_t columns = y.columns;
  const std::optional<int64_t> panel = PanelColumns(a, b);
  std::optional<Place> packed;
  for (int64_t first = 0; first < columns; first += b.columns) {
    y.columns = b.columns = std::min(panel.value_or(columns), columns - first);
    const dnnl::memory::desc plain = b.Describe(batched);
    const Matrices bias = {.rows = 1, .columns = y.columns, .pitch = y.columns};
    const dnnl::matmul::primitive_desc product(
        Sequence::Engine(), a.Describe(batched),
        panel ? Tagged(plain.get_dims(), dnnl::memory::format_tag::any) : plain,
        has_bias ? bias.Describe(batched) : dnnl::memory::desc(), y.Describe(batched), attributes);
    if (panel) {
      // No panel is larger than the first.
      if (!packed) packed = steps.Reserve(static_cast<int64_t>(product.weights_desc().get_size()));
      steps.AddReorder(Input(1).After(first), plain, *packed, product.weights_desc());
    }
    std::vector<Sequence::Binding> bindings = {{DNNL_ARG_SRC, Input(0)},
                                               {DNNL_ARG_WEIGHTS, packed.value_or(Input(1))},
                                               {DNNL_ARG_DST, Output(0).After(first)}};
    if (has_bias) bindings.push_back({DNNL_ARG_BIAS, Input(2).After(first)});
    steps.Add(product, bindings);
  }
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
