#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/base/shape.h"
#include "kernels/cpu/simd/routines.h"
#include "kernels/expr.h"

namespace lockstep::cpu {

// The type in which a program computes values of `dtype`: floats hold the small types exactly.
constexpr DType LaneType(DType dtype) {
  return dtype <= DType::kU8 || dtype == DType::kBf16 ? DType::kF32 : dtype;
}

// An expression as steps that each compute a whole tile, so that interpreting costs little. A step
// depends only on its own instruction, so results do not depend on what was fused.
struct Program {
  enum class Kind : uint8_t {
    kUniform,    // The same for every element, so computed once.
    kInput,      // May be read where it lies, which an output may overwrite.
    kTemporary,  // Shares its place with others, by lifetime.
  };

  struct Value {
    Kind kind = Kind::kTemporary;
    DType stored = DType::kF32;
    int64_t offset = 0;  // Of its place in the work space, in bytes.
    // Whether every read of an input is over by the time that it is written.
    bool after_inputs = false;
  };

  struct Step {
    MapFunction map = nullptr;  // If null, `op` is evaluated in double, an element at a time.
    ExprOp op = ExprOp::kCast;
    DType dtype = DType::kF32;
    std::array<int, 3> operands = {};  // Unused ones repeat the first.
    int result = 0;
    // A kWhere with a uniform condition, which can pass on an operand instead of copying it.
    bool selects = false;
  };

  struct Constant {
    int value = 0;
    double number = 0;
  };

  struct Load {
    int value = 0;
    size_t input = 0;
    DType dtype = DType::kF32;
  };

  std::vector<Value> values;
  std::vector<Constant> constants;
  std::vector<Load> uniform_loads;
  std::vector<Step> uniform_steps;
  std::vector<Load> loads;
  std::vector<Step> steps;
  std::vector<int> results;  // Never uniform.
  int64_t tile_elements = 0;
  int64_t value_bytes = 0;  // Of all places together.
};

// `stored` has the type in which each result is wanted: its own, or its LaneType. Tiles have
// kTileElements, or up to `most_tile_elements` where the values of a larger one fit the first
// cache.
Program CompileProgram(const Expr& expr, const std::vector<TensorDesc>& inputs,
                       const std::vector<DType>& stored, int64_t most_tile_elements);

}  // namespace lockstep::cpu
