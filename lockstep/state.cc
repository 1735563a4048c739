#include "lockstep/state.h"

#include "engine/formats/safetensors.h"
#include "engine/ops/ops.h"
#include "engine/portable/weights.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

const Tensor& ValueOf(const NamedVariable& named) {
  if (!named.variable->value.defined())
    throw BadInput(named.name, " has no value yet: call Initialize or LoadWeights first");
  return named.variable->value;
}

}  // namespace

Tensors Parameters(Module& module) {
  Tensors parameters;
  for (const NamedVariable& named : module.Variables()) {
    if (named.variable->trainable) parameters.push_back(ValueOf(named));
  }
  return parameters;
}

NamedTensors Weights(Module& module) {
  NamedTensors weights;
  for (const NamedVariable& named : module.Variables()) {
    if (!weights.emplace(named.name, ValueOf(named)).second)
      throw BadInput("two variables are called ", named.name);
  }
  return weights;
}

void SaveWeights(Module& module, const std::string& path) { SaveTensors(Weights(module), path); }

void LoadWeights(Module& module, const std::string& path) {
  std::vector<ExpectedTensor> expected;
  for (const auto& [name, variable] : module.Variables())
    expected.push_back({name, variable->type});
  SafetensorsReader(path).Check(expected);
  const NamedTensors loaded = LoadTensors(path);
  const NoGrad no_grad;
  for (const auto& [name, variable] : module.Variables()) {
    const Tensor value = Cast(loaded.at(name), variable->type.dtype);
    if (variable->value.defined()) {
      variable->value.Assign(value);
    } else {
      variable->value = variable->trainable ? value.RequireGrad() : value;
    }
  }
}

}  // namespace lockstep
