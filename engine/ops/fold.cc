#include "engine/ops/definition.h"

namespace lockstep {
namespace {

// An op of its own only so that the optimizer pass can find the sample and the decay.
const OpDef& kFold = RegisterOp({
    .name = "fold",
    .inputs = {2},
    .infer = [](const OpCall& call) -> Types {
      Expect(call, call.inputs[0].shape == call.inputs[1].shape && IsFloat(call.inputs[1].dtype),
             "a float sample of the state's shape");
      Expect(call, call.attributes.Real("decay") == 1 || IsFloat(call.inputs[0].dtype),
             "a float state, since it decays");
      return {call.inputs[0]};
    },
    .sharding = [](const OpCall& call) { return AlignedDims(call); },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      return {attributes.Real("decay") * in[0] + Cast(in[1], in[0].dtype())};
    },
});

}  // namespace

Tensor Fold(const Tensor& state, double decay, const Tensor& sample) {
  return Apply(kFold, {state, sample}, {{"decay", decay}})[0];
}

}  // namespace lockstep
