#include "engine/nn/module.h"

#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep {

Tensor NamedVariable::InitialValue() const {
  const NameScope scope(name);
  return Cast(variable->initializer(variable->type), variable->type.dtype);
}

Tensor Module::operator()(const Tensor& x) const {
  const NameScope scope(NameScope::Child(name_));
  return Forward(x);
}

Tensor Module::Run(const NamedTensors& inputs) const {
  if (inputs.size() != 1)
    throw BadInput("the model takes one tensor of inputs, but the data has ", inputs.size());
  return (*this)(inputs.begin()->second);
}

std::vector<std::pair<std::string, Module*>> Module::Descendants() {
  std::vector<std::pair<std::string, Module*>> all;
  for (const auto& child : children_) {
    all.emplace_back(child->name_, child.get());
    for (const auto& [path, module] : child->Descendants())
      all.emplace_back(child->name_ + "." + path, module);
  }
  return all;
}

std::vector<NamedVariable> Module::Variables() {
  std::vector<NamedVariable> all;
  all.reserve(variables_.size());
  for (auto& [name, variable] : variables_) all.push_back({name, &variable});
  for (const auto& child : children_) {
    for (const auto& [name, variable] : child->Variables()) {
      all.push_back({child->name_ + "." + name, variable});
    }
  }
  return all;
}

void Module::Initialize(uint32_t seed) {
  const RandomScope random(Tensor(RandomScope::KeyType(), {static_cast<double>(seed), 0, 0}));
  for (const NamedVariable& named : Variables()) {
    named.variable->value = named.InitialValue();
    if (named.variable->trainable) named.variable->value.RequireGrad();
  }
}

void Module::SetTraining(bool training) {
  training_ = training;
  for (const auto& child : children_) child->SetTraining(training);
}

const Tensor& Module::AddParameter(std::string name, const Shape& shape, Initializer initializer) {
  return AddVariable(std::move(name), {{DType::kF32, shape}, std::move(initializer), true});
}

const Tensor& Module::AddBuffer(std::string name, const TensorType& type, Initializer initializer) {
  return AddVariable(std::move(name), {type, std::move(initializer), false});
}

const Tensor& Module::AddVariable(std::string name, Variable variable) {
  CheckShape(variable.type.shape);
  return variables_.emplace_back(std::move(name), std::move(variable)).second.value;
}

Module& Module::AddModule(std::string name, std::unique_ptr<Module> child) {
  child->name_ = std::move(name);
  return *children_.emplace_back(std::move(child));
}

}  // namespace lockstep
