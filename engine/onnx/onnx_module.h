#pragma once

#include <map>
#include <memory>
#include <string>

#include "engine/nn/module.h"
#include "engine/onnx/roles.h"

namespace lockstep {

// Runs a file's nodes with our ops. Its variables have the initializers' names.
class OnnxModule : public Module {
 public:
  explicit OnnxModule(std::shared_ptr<const TrainableGraph> graph);

  // The output called "logits", or else the first.
  Tensor Run(const NamedTensors& inputs) const override;
  // Those of a graph that has no inputs, in order, with each tensor of a sequence.
  Tensors AllOutputs() const;

 private:
  using Values = std::map<std::string, Tensors>;
  using Shapes = std::map<std::string, Shape>;
  // The shapes in a file that was saved for one batch size, when it is run on another.
  struct Rebatching {
    int64_t from = 0;
    int64_t to = 0;
    Shapes shapes;
  };

  Tensor Forward(const Tensor& x) const override { return Run({{"inputs", x}}); }
  Values Evaluate(const NamedTensors& inputs, const Rebatching* rebatching = nullptr) const;
  void RunNode(const onnx::Node& node, Values& values, const Rebatching* rebatching) const;
  Shapes ShapesAt(int64_t batch, const NamedTensors& inputs) const;

  std::shared_ptr<const TrainableGraph> graph_;
  std::map<std::string, const Tensor*> state_;
};

}  // namespace lockstep
