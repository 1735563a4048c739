#include "kernels/gpu/plan/chain.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/base/rounding.h"
#include "kernels/gpu/source/block.h"

namespace lockstep::gpu {
namespace {

// The most that a library demands of a workspace, which is cuBLASLt.
constexpr int64_t kScratchAlignment = 256;

}  // namespace

Buffer Call::Find(const Operand& operand) const {
  if (operand.area == Operand::Area::kScratch) return scratch + (operand.index + operand.offset);
  return (operand.area == Operand::Area::kInput ? args.inputs : args.outputs)[operand.index] +
         operand.offset;
}

Operand Chain::Input(size_t index) const {
  return {Operand::Area::kInput, static_cast<int64_t>(index), spec_.inputs[index]};
}

Operand Chain::Output(size_t index) const {
  return {Operand::Area::kOutput, static_cast<int64_t>(index), spec_.outputs[index]};
}

Operand Chain::Temporary(const TensorDesc& desc) {
  Operand operand = {Operand::Area::kScratch, reserved_bytes_, desc};
  reserved_bytes_ += RoundUp(desc.span_bytes(), kScratchAlignment);
  return operand;
}

int64_t Chain::AlignmentOf(const Operand& operand) const {
  return std::gcd(operand.area == Operand::Area::kScratch ? kScratchAlignment : spec_.alignment,
                  operand.offset);
}

int64_t Chain::scratch_bytes() const {
  return reserved_bytes_ == 0 ? 0 : reserved_bytes_ + kScratchAlignment - kBufferAlignment;
}

void Chain::Enqueue(Stream& stream, const KernelArgs& args) {
  Call call = {target_, stream, args, args.scratch};
  if (reserved_bytes_ > 0)
    call.scratch.offset +=
        -std::bit_cast<uintptr_t>(target_.AddressOf(args.scratch)) % kScratchAlignment;
  for (const auto& step : steps_) step(call);
}

KernelSpec Chain::SpecOf(const std::vector<Operand>& inputs,
                         const std::vector<Operand>& outputs) const {
  KernelSpec spec = {.alignment = kScratchAlignment};
  for (const auto* operands : {&inputs, &outputs}) {
    for (const Operand& operand : *operands) {
      (operands == &inputs ? spec.inputs : spec.outputs).push_back(operand.desc);
      spec.alignment = std::min(spec.alignment, AlignmentOf(operand));
    }
  }
  return spec;
}

void Chain::AddGenerated(GeneratedKernel kernel, Grid grid, std::vector<Operand> operands,
                         const std::vector<Operand>& outputs) {
  grid.blocks = kernel.blocks;
  operands.insert(operands.end(), outputs.begin(), outputs.end());
  std::vector<int64_t> words(1 + operands.size(), kernel.count);  // As Operands lies.
  target_.CheckLimits(grid, std::span(words).size_bytes());
  Add([this, grid, operands, words,
       id = target_.Generated(std::move(kernel.source))](const Call& call) mutable {
    for (size_t i = 0; i < operands.size(); ++i)
      words[1 + i] = std::bit_cast<int64_t>(call.At(operands[i]));
    target_.Launch(id, grid, std::as_bytes(std::span(words)), call.stream, call.args);
  });
}

void Chain::Elementwise(const Expr& expr, const std::vector<Operand>& inputs,
                        const std::vector<Operand>& outputs) {
  if (outputs[0].desc.elements() == 0) return;
  AddGenerated(GenerateElementwise(expr, SpecOf(inputs, outputs), target_.wide()), {}, inputs,
               outputs);
}

void Chain::Copy(const Operand& from, const Operand& to) {
  if (from.desc.dtype != to.desc.dtype) return Assign({to}, {from});
  if (to.desc.elements() > 0) AddGenerated(GenerateCopy(SpecOf({from}, {to})), {}, {from}, {to});
}

void Chain::Reduce(const kernel::Reduce& op, const std::vector<Operand>& inputs,
                   const std::vector<Operand>& outputs) {
  const kernel::Reduction reduction = op.reduction;
  const Expr& expr = op.expr;
  if (inputs[0].desc.elements() == 0) {
    // A cast would turn minus infinity into true.
    const bool zero = reduction == kernel::Reduction::kSum || outputs[0].desc.dtype == DType::kBool;
    return Assign(outputs, std::vector<Term>(outputs.size(), zero ? 0 : -HUGE_VAL));
  }
  const auto add_stage = [&](const Expr& terms, const std::vector<Operand>& from,
                             const std::vector<Operand>& to, int64_t parts) {
    AddGenerated(GenerateReduce(reduction, terms, SpecOf(from, to), parts, target_.wide()),
                 {.blocks_y = parts, .shared_bytes = kFoldSharedBytes}, from, to);
  };
  const int64_t parts = op.rows_apart ? 1 : ReductionParts(SpecOf(inputs, outputs));
  if (parts == 1) return add_stage(expr, inputs, outputs, 1);

  // A second launch folds the parts, in a fixed order and with no atomics.
  Expr identity;
  std::vector<Operand> stacks;
  std::vector<Operand> first_parts;
  std::vector<Operand> totals;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType lane = LaneTypeOf(expr.code[expr.results[i]].dtype, target_.wide());
    const Shape& shape = outputs[i].desc.shape;
    Shape stacked = shape;
    stacked.insert(stacked.begin(), parts);
    stacks.push_back(Temporary(TensorDesc::RowMajor(lane, stacked)));
    first_parts.push_back(stacks.back().As(shape, RowMajorStrides(shape)));
    stacked[0] = 1;
    totals.push_back(outputs[i]);
    totals.back().desc = outputs[i].desc.BroadcastTo(stacked);
    identity.results.push_back(identity.Input(static_cast<int>(i), lane));
  }
  add_stage(expr, inputs, first_parts, parts);
  add_stage(identity, stacks, totals, 1);
}

void Chain::Assign(const std::vector<Operand>& outputs, const std::vector<Term>& terms) {
  std::vector<Operand> inputs;
  const Expr expr = Term::Compile(terms, inputs);
  Elementwise(expr, inputs, outputs);
}

void Chain::Sum(const std::vector<Operand>& outputs, const std::vector<Term>& terms) {
  std::vector<Operand> inputs;
  const Expr expr = Term::Compile(terms, inputs);
  Reduce({kernel::Reduction::kSum, expr}, inputs, outputs);
}

bool Chain::ZeroOutputsIfEmpty(std::initializer_list<size_t> inputs) {
  if (std::all_of(inputs.begin(), inputs.end(),
                  [&](size_t i) { return spec_.inputs[i].elements() > 0; }))
    return false;
  for (size_t i = 0; i < spec_.outputs.size(); ++i) Assign({Output(i)}, {0.0});
  return true;
}

}  // namespace lockstep::gpu
