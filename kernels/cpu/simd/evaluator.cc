#include "kernels/cpu/simd/evaluator.h"

#include <memory>
#include <utility>

#include "kernels/base/rounding.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/host_device.h"

namespace lockstep::cpu {
namespace {

// How much of the next tile to fetch before each step. The processor does better by itself when
// there is one step, and when the tensors are small enough to be in its second cache.
int64_t LinesPerStep(const Program& program, const Tiling& tiling) {
  constexpr int64_t kLeastSteps = 2;
  constexpr int64_t kLeastElements = 128 << 10;
  const int64_t elements = tiling.rows() * tiling.columns();
  const int64_t steps = std::ssize(program.steps);
  if (steps < kLeastSteps || tiling.count() * elements < kLeastElements) return 0;
  int64_t bytes = 0;
  for (const Program::Load& load : program.loads) bytes += elements * SizeOf(load.dtype);
  return bytes / Lookahead::kLineBytes / steps + 1;
}

}  // namespace

int64_t Evaluator::ScratchBytes(const Program& program) {
  const size_t tables =
      program.values.size() * sizeof(Lanes) + program.loads.size() * sizeof(Source);
  return program.value_bytes + RoundUp(static_cast<int64_t>(tables), kBufferAlignment);
}

Evaluator::Evaluator(const Program& program, const Tiling& tiling, const KernelArgs& args,
                     int thread)
    : program_(program),
      tiling_(tiling),
      inputs_(args.inputs),
      lines_per_step_(LinesPerStep(program, tiling)) {
  const Buffer space = args.scratch + thread * ScratchBytes(program);
  lanes_ = HostAddress<Lanes>(space + program.value_bytes);
  sources_ = reinterpret_cast<Source*>(lanes_ + program.values.size());
  for (size_t i = 0; i < program.loads.size(); ++i) {
    const Program::Load& load = program.loads[i];
    const int64_t bytes = SizeOf(load.dtype);
    std::construct_at(sources_ + i,
                      Source{HostAddress(inputs_[load.input]), bytes,
                             tiling.TileStride(load.input) * bytes, tiling.IsPacked(load.input)});
  }
  for (size_t i = 0; i < program.values.size(); ++i) {
    const Program::Value& value = program.values[i];
    const int64_t mask = value.kind == Program::Kind::kUniform ? Lanes::kUniform : Lanes::kVarying;
    std::construct_at(lanes_ + i, Lanes{HostAddress(space + value.offset), mask});
  }

  for (const Program::Constant& constant : program.constants) {
    SetUniform(constant.value, constant.number);
  }
  for (const Program::Load& load : program.uniform_loads) {
    SetUniform(load.value, LoadElement(load.dtype, HostAddress(inputs_[load.input]), 0));
  }
  for (const Program::Step& step : program.uniform_steps) {
    RunStep(step, 1);
    SetUniform(step.result, Element(step.result, 0));
  }
}

void Evaluator::Offer(size_t result, void* packed) {
  const int value = program_.results[result];
  if (program_.values[value].after_inputs) lanes_[value].data = packed;
}

void Evaluator::Run(const Tile& tile) {
  lookahead_.Clear();
  LoadInputs(tile);
  for (const Program::Step& step : program_.steps) {
    if (lines_per_step_ > 0) lookahead_.Fetch(lines_per_step_);
    if (!step.selects || !PassOn(step)) RunStep(step, tile.rows * tile.columns);
  }
}

void Evaluator::SetUniform(int value, double number) {
  const DType stored = program_.values[value].stored;
  void* data = lanes_[value].data;
  StoreElement(stored, data, 0, number);
  if (stored == DType::kF32) BestRoutines().repeat(data, data, kUniformLanes);
}

void Evaluator::LoadInputs(const Tile& tile) {
  for (size_t i = 0; i < program_.loads.size(); ++i) {
    const Program::Load& load = program_.loads[i];
    Source& source = sources_[i];
    std::byte* first = source.start + tiling_.Offset(tile, load.input) * source.element_bytes;
    if (source.is_packed) {
      lanes_[load.value].data = first;
      ExpectAfter(first, tile.rows * tile.columns * source.element_bytes, source.tile_stride_bytes);
      continue;
    }
    // A broadcast operand, such as a value for each channel, is the same in tile after tile.
    const Gathered wanted = {first, tile.rows, tile.columns};
    if (std::exchange(source.gathered, wanted) == wanted) continue;
    CopyBlock({first, tiling_.row_stride(load.input), tiling_.column_stride(load.input)},
              {lanes_[load.value].data, tile.columns}, tile.rows, tile.columns,
              source.element_bytes);
  }
}

void Evaluator::ExpectAfter(const std::byte* start, int64_t tile_bytes, int64_t stride_bytes) {
  if (stride_bytes <= tile_bytes) return lookahead_.Add(start + tile_bytes, tile_bytes);
  // The processor follows a run of memory by itself, but not a jump to the next.
  for (int64_t at = 0; at < tile_bytes; at += Lookahead::kLineBytes) {
    __builtin_prefetch(start + 2 * stride_bytes + at, /*rw=*/0, /*locality=*/2);
  }
}

bool Evaluator::PassOn(const Program::Step& step) {
  const bool holds = *static_cast<const float*>(lanes_[step.operands[0]].data) != 0;
  const int chosen = step.operands[holds ? 1 : 2];
  if (program_.values[chosen].kind != Program::Kind::kTemporary) return false;
  lanes_[step.result].data = lanes_[chosen].data;
  return true;
}

void Evaluator::RunStep(const Program::Step& step, int64_t count) {
  const auto [a, b, c] = step.operands;
  void* out = lanes_[step.result].data;
  if (step.map != nullptr) {
    step.map(lanes_[a], lanes_[b], lanes_[c], out, count);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const double exact = Evaluate(step.op, Element(a, i), Element(b, i), Element(c, i));
    StoreElement(program_.values[step.result].stored, out, i, RoundTo(step.dtype, exact));
  }
}

double Evaluator::Element(int value, int64_t index) const {
  return LoadElement(program_.values[value].stored, lanes_[value].data, index & lanes_[value].mask);
}

}  // namespace lockstep::cpu
