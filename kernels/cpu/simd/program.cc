#include "kernels/cpu/simd/program.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "kernels/cpu/simd/tiling.h"

namespace lockstep::cpu {
namespace {

using Kind = Program::Kind;
using Step = Program::Step;

bool IsPredicate(ExprOp op) {
  return op == ExprOp::kIsFinite || (op >= ExprOp::kEqual && op <= ExprOp::kLessEqual);
}

bool ReadsFloats(const Instruction& instruction, const Expr& expr) {
  const auto* const first = instruction.operands.begin();
  return std::all_of(first, first + Arity(instruction.op), [&](int operand) {
    return LaneType(expr.code[operand].dtype) == DType::kF32;
  });
}

// Whether computing in floats gives a value of the instruction's type, with no further rounding.
bool FitsFloats(const Instruction& instruction, const Expr& expr) {
  const ExprOp op = instruction.op;
  if (LaneType(instruction.dtype) != DType::kF32 || !ReadsFloats(instruction, expr)) return false;
  DType widest = DType::kBool;
  for (int i = 0; i < Arity(op); ++i) {
    widest = std::max(widest, expr.code[instruction.operands[i]].dtype);
  }
  if (instruction.dtype == DType::kF32 || IsPredicate(op)) return true;
  const bool picks_operand = op == ExprOp::kCast || op == ExprOp::kMax || op == ExprOp::kMin ||
                             op == ExprOp::kWhere || (op == ExprOp::kMul && widest == DType::kBool);
  return picks_operand && widest <= instruction.dtype;
}

template <typename T, typename Compare>
void CompareIntegers(Lanes a, Lanes b, Lanes /*c*/, void* out, int64_t count) {
  const auto* left = static_cast<const T*>(a.data);
  const auto* right = static_cast<const T*>(b.data);
  for (int64_t i = 0; i < count; ++i)
    static_cast<float*>(out)[i] = Compare()(left[i & a.mask], right[i & b.mask]) ? 1 : 0;
}

template <typename T>
MapFunction ComparisonOf(ExprOp op) {
  if (op == ExprOp::kEqual) return CompareIntegers<T, std::equal_to<>>;
  if (op == ExprOp::kNotEqual) return CompareIntegers<T, std::not_equal_to<>>;
  if (op == ExprOp::kLess) return CompareIntegers<T, std::less<>>;
  return op == ExprOp::kLessEqual ? CompareIntegers<T, std::less_equal<>> : nullptr;
}

// Masks and one-hot targets compare indices over whole tensors. Null for any other instruction.
MapFunction IntegerComparison(const Instruction& instruction, const Expr& expr) {
  if (Arity(instruction.op) != 2 || LaneType(instruction.dtype) != DType::kF32) return nullptr;
  const DType dtype = expr.code[instruction.operands[0]].dtype;
  if (dtype != expr.code[instruction.operands[1]].dtype) return nullptr;
  if (dtype == DType::kI32) return ComparisonOf<int32_t>(instruction.op);
  return dtype == DType::kI64 ? ComparisonOf<int64_t>(instruction.op) : nullptr;
}

class ProgramBuilder {
 public:
  ProgramBuilder(const Expr& expr, const std::vector<TensorDesc>& inputs)
      : expr_(expr), inputs_(inputs) {}

  Program Build(const std::vector<DType>& stored, int64_t most_tile_elements) && {
    for (const Instruction& instruction : expr_.code) value_of_.push_back(Lower(instruction));
    for (size_t i = 0; i < stored.size(); ++i) AddResult(value_of_[expr_.results[i]], stored[i]);
    DropUnusedSteps();
    PairSteps();
    MarkValuesAfterInputs();
    PlaceValues(kTileElements);
    // The places of the loads stand for the inputs where they lie.
    constexpr int64_t kFirstCacheBytes = 32 << 10;
    const auto result_bytes = static_cast<int64_t>(stored.size() * sizeof(float));
    while (2 * program_.tile_elements <= most_tile_elements &&
           2 * (program_.value_bytes + program_.tile_elements * result_bytes) <= kFirstCacheBytes) {
      PlaceValues(2 * program_.tile_elements);
    }
    return std::move(program_);
  }

 private:
  Kind KindOf(int value) const { return program_.values[value].kind; }

  int AddValue(Kind kind, DType stored) {
    program_.values.push_back({kind, stored});
    return static_cast<int>(program_.values.size()) - 1;
  }

  int AddStep(Step step, Kind kind, DType stored) {
    step.result = AddValue(kind, stored);
    (kind == Kind::kUniform ? program_.uniform_steps : program_.steps).push_back(step);
    return step.result;
  }

  int Convert(int value, DType stored, MapFunction map) {
    return AddStep({map, ExprOp::kCast, stored, {value, value, value}}, Kind::kTemporary, stored);
  }

  int Lower(const Instruction& instruction) {
    if (instruction.op == ExprOp::kInput)
      return LowerInput(static_cast<size_t>(instruction.immediate));
    if (instruction.op != ExprOp::kConstant) return LowerOp(instruction);
    const int value = AddValue(Kind::kUniform, LaneType(instruction.dtype));
    program_.constants.push_back({value, RoundTo(instruction.dtype, instruction.immediate)});
    return value;
  }

  int LowerInput(size_t input) {
    const DType dtype = inputs_[input].dtype;
    if (inputs_[input].span_bytes() <= SizeOf(dtype)) {
      const int value = AddValue(Kind::kUniform, LaneType(dtype));
      program_.uniform_loads.push_back({value, input, dtype});
      return value;
    }
    const int value = AddValue(Kind::kInput, dtype);
    program_.loads.push_back({value, input, dtype});
    if (LaneType(dtype) == dtype) return value;
    return Convert(value, DType::kF32,
                   dtype == DType::kBf16 ? routines_.bf16_to_floats : routines_.bytes_to_floats);
  }

  int LowerThroughFloats(Instruction instruction) {
    instruction.dtype = DType::kF32;
    const int value = LowerOp(instruction);
    return AddStep({routines_.round_to_bf16, ExprOp::kCast, DType::kBf16, {value, value, value}},
                   KindOf(value) == Kind::kUniform ? Kind::kUniform : Kind::kTemporary,
                   DType::kF32);
  }

  int LowerOp(const Instruction& instruction) {
    if (instruction.dtype == DType::kBf16 && ReadsFloats(instruction, expr_) &&
        !FitsFloats(instruction, expr_)) {
      return LowerThroughFloats(instruction);
    }
    Step step = {.op = instruction.op, .dtype = instruction.dtype};
    Kind kind = Kind::kUniform;
    for (int i = 0; i < 3; ++i) {
      step.operands[i] = value_of_[instruction.operands[i < Arity(step.op) ? i : 0]];
      if (KindOf(step.operands[i]) != Kind::kUniform) kind = Kind::kTemporary;
    }
    if (FitsFloats(instruction, expr_)) {
      if (step.op == ExprOp::kCast) return step.operands[0];
      step.map = routines_.map(step.op);
      step.selects = step.op == ExprOp::kWhere && KindOf(step.operands[0]) == Kind::kUniform;
    } else {
      step.map = IntegerComparison(instruction, expr_);
    }
    return AddStep(step, kind, LaneType(step.dtype));
  }

  // Storing as bf16 rounds too.
  int BeforeRounding(int value) const {
    const auto step = std::ranges::find(program_.steps, value, &Step::result);
    return step != program_.steps.end() && step->map == routines_.round_to_bf16 ? step->operands[0]
                                                                                : value;
  }

  void DropUnusedSteps() {
    std::vector<bool> is_used(program_.values.size());
    for (int result : program_.results) is_used[result] = true;
    for (size_t i = program_.steps.size(); i-- > 0;) {
      if (!is_used[program_.steps[i].result]) continue;
      for (int operand : program_.steps[i].operands) is_used[operand] = true;
    }
    std::erase_if(program_.steps, [&](const Step& step) { return !is_used[step.result]; });
  }

  void AddResult(int value, DType stored) {
    // Storing one result may overwrite an input that is another result.
    const bool at_risk = KindOf(value) == Kind::kInput && expr_.results.size() > 1;
    if (LaneType(stored) != stored) {
      if (stored == DType::kBf16) value = BeforeRounding(value);
      value =
          Convert(value, stored,
                  stored == DType::kBf16 ? routines_.floats_to_bf16 : routines_.floats_to_bytes);
    } else if (at_risk || KindOf(value) == Kind::kUniform) {
      value =
          Convert(value, stored, stored == DType::kF32 ? routines_.map(ExprOp::kCast) : nullptr);
    }
    program_.results.push_back(value);
  }

  // A cheap step spends its time on loads and stores, so two run as one where they can.
  void PairSteps() {
    std::vector<int> uses(program_.values.size());
    for (int result : program_.results) ++uses[result];
    for (const Step& step : program_.steps) {
      for (int i = 0; i < Arity(step.op); ++i) ++uses[step.operands[i]];
    }
    std::vector<Step> steps;
    for (Step step : program_.steps) {
      for (int side = 0; side < 2 && step.map != nullptr && Arity(step.op) == 2; ++side) {
        const int link = step.operands[side];
        const auto first = std::find_if(steps.begin(), steps.end(),
                                        [&](const Step& other) { return other.result == link; });
        if (uses[link] != 1 || first == steps.end()) continue;
        // Not if it is a pair already, or has no vector form.
        if (first->map != routines_.map(first->op)) continue;
        const MapFunction pair = routines_.map_pair(first->op, step.op, side == 1);
        if (pair == nullptr) continue;
        step.map = pair;
        step.operands = {first->operands[0], first->operands[1], step.operands[1 - side]};
        steps.erase(first);
        break;
      }
      steps.push_back(step);
    }
    program_.steps = std::move(steps);
  }

  void MarkValuesAfterInputs() {
    for (size_t i = program_.steps.size(); i-- > 0;) {
      const Step& step = program_.steps[i];
      program_.values[step.result].after_inputs = true;
      if (std::any_of(step.operands.begin(), step.operands.end(),
                      [&](int operand) { return KindOf(operand) == Kind::kInput; })) {
        break;
      }
    }
  }

  // The last step that needs each value. A selection's operands last as long as its result.
  std::vector<size_t> LastUses() const {
    std::vector<size_t> last_use(program_.values.size());
    for (int result : program_.results) last_use[result] = program_.steps.size();
    for (size_t i = program_.steps.size(); i-- > 0;) {
      const Step& step = program_.steps[i];
      last_use[step.result] = std::max(last_use[step.result], i + 1);
      const size_t until = step.selects ? last_use[step.result] : i;
      for (int operand : step.operands) last_use[operand] = std::max(last_use[operand], until);
    }
    return last_use;
  }

  void AddPlace(Program::Value& value) {
    const int64_t elements = value.kind == Kind::kUniform ? kUniformLanes : program_.tile_elements;
    value.offset = program_.value_bytes;
    program_.value_bytes += elements * SizeOf(value.stored);
  }

  void PlaceValues(int64_t tile_elements) {
    program_.tile_elements = tile_elements;
    program_.value_bytes = 0;
    std::vector<Program::Value>& values = program_.values;
    for (Program::Value& value : values) {
      if (value.kind != Kind::kTemporary) AddPlace(value);
    }
    const std::vector<size_t> last_use = LastUses();
    std::vector<int> tenants;  // The latest value in each shared place.
    for (size_t i = 0; i < program_.steps.size(); ++i) {
      const int result = program_.steps[i].result;
      const auto free = std::find_if(tenants.begin(), tenants.end(), [&](int tenant) {
        return last_use[tenant] <= i && values[tenant].stored == values[result].stored;
      });
      if (free == tenants.end()) {
        AddPlace(values[result]);
        tenants.push_back(result);
      } else {
        values[result].offset = values[std::exchange(*free, result)].offset;
      }
    }
  }

  const Expr& expr_;
  const std::vector<TensorDesc>& inputs_;
  const Routines& routines_ = BestRoutines();
  Program program_;
  std::vector<int> value_of_;  // For each instruction.
};

}  // namespace

Program CompileProgram(const Expr& expr, const std::vector<TensorDesc>& inputs,
                       const std::vector<DType>& stored, int64_t most_tile_elements) {
  return ProgramBuilder(expr, inputs).Build(stored, most_tile_elements);
}

}  // namespace lockstep::cpu
