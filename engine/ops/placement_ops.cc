// Ops that change where a global value is held, not what it is.
#include "engine/ops/placement_ops.h"

#include "engine/ops/definition.h"

namespace lockstep {
namespace {

Types InferSameTypes(const OpCall& call) { return call.inputs; }

std::optional<View> SameView(const OpCall& /*call*/, const TensorDesc& input, int /*output*/) {
  return View{input};
}

const OpDef& kReplicate =
    RegisterOp({.name = "replicate", .infer = InferSameTypes, .view = SameView});

const OpDef& kSumOverRanks =
    RegisterOp({.name = "sum_over_ranks", .infer = InferSameTypes, .view = SameView});

// From the input's placement to the output's, where that needs no other rank. Localize turns it
// into a slice, a padding or zeros.
[[maybe_unused]] const OpDef& kReshard = RegisterOp({.name = "reshard", .infer = InferSameTypes});

// From partial to replicated. Its inputs travel together, as one bucket.
[[maybe_unused]] const OpDef& kAllReduce = RegisterOp({
    .name = "all_reduce",
    .inputs = {1, OpDef::kAnyNumber},
    .infer =
        [](const OpCall& call) {
          for (const TensorType& input : call.inputs) {
            Expect(call, input.dtype == call.inputs[0].dtype, "inputs of one element type");
          }
          return call.inputs;
        },
    .collective = true,
});

}  // namespace

Tensor Replicate(const Tensor& x) { return Apply(kReplicate, {x})[0]; }

Tensor SumOverRanks(const Tensor& x) { return Apply(kSumOverRanks, {x})[0]; }

}  // namespace lockstep
