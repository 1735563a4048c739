#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/graph/attributes.h"
#include "kernels/kernel_spec.h"

namespace lockstep {

class Tensor;
struct GradientArgs;
struct OpDef;

using Tensors = std::vector<Tensor>;
using Types = std::vector<TensorType>;

// One use of an op, without its data.
struct OpCall {
  const OpDef& op;
  const Attributes& attributes;
  Types inputs;
  Types outputs;  // Empty while they are being inferred.
};

// A label for each dimension of each operand, as in einsum. Dimensions with one label can be split
// together, and an output that lacks the label then holds a partial sum. They may differ in size,
// as the parts of a concatenation do, if each is a whole number of the split's periods.
struct ShardingRule {
  static constexpr int kWhole = -1;     // This dimension cannot be split.
  static constexpr int kIndexed = 'v';  // See OpDef::indices.

  // A capital letter is a dimension that the kernel needs whole, but the composed form splits well.
  static bool NeedsComposing(int label) { return label >= 'A' && label <= 'Z'; }

  std::vector<std::vector<int>> inputs;
  std::vector<std::vector<int>> outputs;
};

// Reads a rule such as "...mk,...kn->...mn". '_' is a whole dimension, and "..." stands for as
// many dimensions as the operand has left. Terms for operands that the call lacks are ignored.
ShardingRule Einsum(std::string_view equation, const OpCall& call);

// An output that is its input's memory, seen another way.
struct View {
  TensorDesc desc;
  int64_t offset = 0;  // In elements, from the input's first.
};

// What an op does under mixed precision. It concerns the floats with the rank of its first output.
enum class Precision : uint8_t {
  kFull,     // Its results are never rounded.
  kFollows,  // Its first result is rounded to bf16 if those inputs all are.
  kReduced,  // It rounds those inputs and results.
};

// The one definition of an op. Eager execution, differentiation, the verifier, the partitioner and
// the runtime all read it.
struct OpDef {
  static constexpr int kAnyNumber = 1 << 20;
  struct Arity {
    int least = 1;
    int most = least;
  };

  std::string_view name;
  Arity inputs;
  // Throws kBadInput if the operands do not fit.
  Types (*infer)(const OpCall&) = nullptr;

  // The inputs' gradients, written with other ops. An undefined or missing one is zero.
  Tensors (*gradient)(const GradientArgs&) = nullptr;
  // Outputs after the first are statistics for the backward pass, and carry no gradient.
  bool auxiliary_outputs = false;

  Precision precision = Precision::kFull;

  // Without a rule, every dimension is whole.
  ShardingRule (*sharding)(const OpCall&) = nullptr;
  // op(a + b, c + d) = op(a, c) + op(b, d), so partial sums pass through.
  bool linear = false;
  // It makes a large output from little or nothing, so a rank makes just its own shard.
  bool generator = false;
  // Rewrites attributes that describe the whole outputs to describe these shards of them. The first
  // starts at `origin`.
  void (*localize)(Attributes&, const Types& shards, const Shape& origin) = nullptr;
  // It depends on where its shard starts, so the shard must be one run.
  bool needs_origin = false;
  // The input that holds positions along the label kIndexed. The op skips those out of range, so a
  // rank that has a part of that dimension only shifts them.
  std::optional<int> indices;

  // The ways to run it, in order of preference.
  std::optional<ExprOp> pointwise;  // Lets it be fused; `kernel` runs it alone.
  // Nothing if the input's layout allows no view. A row-major input always allows one.
  std::optional<View> (*view)(const OpCall&, const TensorDesc& input, int output) = nullptr;
  kernel::Any (*kernel)(const OpCall&) = nullptr;
  // The same result from simpler ops. The partitioner uses it to split a capital label.
  Tensors (*composed)(const Tensors& inputs, const Attributes&) = nullptr;
  // Every rank must run it, in the same order.
  bool collective = false;
};

// Throws kBadInput for a negative size, or past 2^48 elements, where byte counts could overflow.
void CheckShape(const Shape& shape);

// With this attribute, a node's bf16 inputs stand for f32 ones, and the outputs that it lists are
// rounded to bf16 as they are stored. Only fusion sets it, where kernel::MixesFloats.
inline constexpr const char* kBf16Outputs = "bf16_outputs";

// Checks the operands and infers the outputs. Errors name the op.
OpCall MakeCall(const OpDef& op, const Attributes& attributes, Types inputs);

}  // namespace lockstep
