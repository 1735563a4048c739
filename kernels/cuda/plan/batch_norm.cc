#include "kernels/cuda/plan/binding.h"
#include "kernels/cuda/plan/dnn_steps.h"
#include "kernels/cuda/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::cuda {
namespace {

// As cuDNN takes it: a matrix is images of one pixel, and a vector is one such image.
Operand AsImages(const Operand& operand) {
  const TensorDesc& desc = operand.desc;
  if (desc.rank() == 1) return operand.OnlyAlong(1, 4);
  if (desc.rank() == 4) return operand;
  return operand.As({desc.shape[0], desc.shape[1], 1, 1}, {desc.strides[0], desc.strides[1], 1, 1});
}

double PopulationOf(const TensorDesc& x) {
  const int64_t population = x.elements() / x.shape[1];
  return static_cast<double>(population);
}

Term InverseDeviation(const Term& variance, double epsilon) {
  return 1.0 / Term(ExprOp::kSqrt, {variance + epsilon});
}

// Adds cuDNN's kernel for operands in its terms, if it has one. The first input is an activation.
bool TryDnnNorm(Chain& chain, std::vector<Operand> inputs, std::vector<Operand> outputs) {
  const TensorDesc x = AsImages(inputs[0]).desc;
  if (PopulationOf(x) < 2) return false;
  KernelSpec spec = {chain.spec().op};
  for (auto* operands : {&inputs, &outputs}) {
    for (Operand& operand : *operands) {
      const DType dtype = operand.desc.rank() == 1 ? DType::kF32 : x.dtype;
      if (operand.desc.dtype != dtype) return false;
      operand = AsImages(operand);
      (operands == &inputs ? spec.inputs : spec.outputs)
          .push_back(ImagesIn(OrderOf(x), dtype, operand.desc.shape));
    }
  }
  const DnnPlan* plan = FindDnnPlan(chain, spec);
  if (plan != nullptr) AddDnnPlan(chain, *plan, spec, inputs, outputs);
  return plan != nullptr;
}

}  // namespace

void ChooseLayouts(const kernel::BatchNorm& /*op*/, KernelSpec& spec, bool /*tf32*/) {
  PackVectorsAndRows(spec);
  // x is the gradient's second input.
  const TensorDesc& x = spec.inputs[spec.inputs[1].rank() > 1 ? 1 : 0];
  if (x.rank() == 4) OrderImages(OrderOf(x), spec);
}

// cuDNN has engines only for channels in whole vectors. Generated kernels do the rest.
void Plan(const kernel::BatchNorm& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  const Operand x = chain.Input(0);
  const Operand mean = chain.Output(1);
  const Operand variance = chain.Output(2);
  const Operand scale = chain.Temporary(mean.desc);
  if (TryDnnNorm(chain, {x, chain.Input(1), chain.Input(2)}, {chain.Output(0), mean, scale})) {
    return chain.Assign({variance},
                        {Term(ExprOp::kRelu, {1.0 / (Term(scale) * scale) - op.epsilon})});
  }
  const Shape& shape = x.desc.shape;
  const double count = PopulationOf(x.desc);
  const Term centred = Term(x) - mean.Along(1, shape);
  chain.Sum({mean.OnlyAlong(1, shape.size())}, {x});
  chain.Assign({mean}, {Term(mean) / count});
  chain.Sum({variance.OnlyAlong(1, shape.size())}, {centred * centred});
  const Term spread = Term(variance) / count;
  chain.Assign({variance, scale}, {spread, InverseDeviation(spread, op.epsilon) * chain.Input(1)});
  chain.Assign({chain.Output(0)},
               {centred * scale.Along(1, shape) + chain.Input(2).Along(1, shape)});
}

void Plan(const kernel::BatchNormGrad& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  const Operand dy = chain.Input(0);
  const Operand x = chain.Input(1);
  const Operand weight = chain.Input(2);
  const Operand mean = chain.Input(3);
  const Operand dweight = chain.Output(1);
  const Operand dbias = chain.Output(2);
  const Operand scale = chain.Temporary(mean.desc);
  chain.Assign({scale}, {InverseDeviation(chain.Input(4), op.epsilon)});
  if (TryDnnNorm(chain, {dy, x, weight, mean, scale}, {chain.Output(0), dweight, dbias})) return;
  const Shape& shape = x.desc.shape;
  const auto each = [&](const Operand& vector) { return Term(vector.Along(1, shape)); };
  const Term normal = (x - each(mean)) * each(scale);
  chain.Sum({dweight.OnlyAlong(1, shape.size()), dbias.OnlyAlong(1, shape.size())},
            {dy * normal, dy});
  const Term drift = (each(dbias) + normal * each(dweight)) / PopulationOf(x.desc);
  chain.Assign({chain.Output(0)}, {(dy - drift) * each(weight) * each(scale)});
}

}  // namespace lockstep::cuda
