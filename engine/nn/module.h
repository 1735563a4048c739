#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/tensor/tensor.h"

namespace lockstep {

// Makes a variable's first value with ops, so that it can be traced and run where the value lives.
using Initializer = std::function<Tensor(const TensorType&)>;

// A parameter or a buffer. It has no value until its model is initialised or traced, so describing
// a model costs no memory.
struct Variable {
  TensorType type;
  Initializer initializer;
  bool trainable = true;
  Tensor value;
};

struct NamedVariable {
  std::string name;  // The dotted path from the model.
  Variable* variable;

  // A function of the name, and of the RandomScope's key.
  Tensor InitialValue() const;
};

using NamedTensors = std::map<std::string, Tensor>;

// A part of a model, written as if for one device. It owns its variables and its child modules.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  Tensor operator()(const Tensor& x) const;
  // For a whole model, on the inputs of its data. Most take one, whatever its name.
  virtual Tensor Run(const NamedTensors& inputs) const;
  // A whole model's loss, in place of the job's; undefined if it has none. A scalar is the mean
  // over the batch's samples. Any other tensor holds terms, of which the job takes the mean.
  virtual Tensor OwnLoss(const NamedTensors& /*inputs*/, const Tensor& /*targets*/) const {
    return {};
  }

  // Every module below this one, parents first, by its dotted path.
  std::vector<std::pair<std::string, Module*>> Descendants();

  // A module's own variables come before its children's, as in PyTorch's state_dict.
  std::vector<NamedVariable> Variables();
  // Gives every variable data on the current device: the values that a job with this seed starts
  // from. Parameters require gradients.
  void Initialize(uint32_t seed);

  // Dropout and batch norm depend on it. A module starts in training.
  void SetTraining(bool training);
  bool training() const { return training_; }

 protected:
  virtual Tensor Forward(const Tensor& x) const = 0;

  // The tensor that holds its value.
  const Tensor& AddParameter(std::string name, const Shape& shape, Initializer initializer);
  const Tensor& AddBuffer(std::string name, const TensorType& type, Initializer initializer);

  Module& AddModule(std::string name, std::unique_ptr<Module> child);
  template <typename Child, typename... Arguments>
  const Child& Add(std::string name, Arguments&&... arguments) {
    return static_cast<const Child&>(
        AddModule(std::move(name), std::make_unique<Child>(std::forward<Arguments>(arguments)...)));
  }

 private:
  const Tensor& AddVariable(std::string name, Variable variable);

  std::string name_;  // Within its parent.
  bool training_ = true;
  std::deque<std::pair<std::string, Variable>> variables_;
  std::vector<std::unique_ptr<Module>> children_;
};

}  // namespace lockstep
