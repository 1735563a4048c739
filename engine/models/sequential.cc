#include "engine/models/models.h"
#include "engine/nn/binding.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// Makes a layer for samples of one shape.
class LayerFactory {
 public:
  using Layer = std::unique_ptr<Module>;

  explicit LayerFactory(Shape sample) : sample_(std::move(sample)) {}

  Layer operator()(const layer::Linear& linear) const {
    return std::make_unique<nn::Linear>(Features().back(), linear.features, linear.bias);
  }
  Layer operator()(const layer::Conv2d& conv) const {
    return std::make_unique<nn::Conv2d>(
        Image().front(), conv.channels,
        nn::Conv2dOptions{conv.kernel, {{conv.stride, conv.padding}, conv.groups}, conv.bias});
  }
  Layer operator()(const layer::MaxPool& pool) const { return Pool(kernel::PoolMode::kMax, pool); }
  Layer operator()(const layer::AvgPool& pool) const {
    return Pool(kernel::PoolMode::kAverage, pool);
  }
  Layer operator()(layer::BatchNorm /*layer*/) const {
    return std::make_unique<nn::BatchNorm>(Features().front());
  }
  Layer operator()(layer::LayerNorm /*layer*/) const {
    return std::make_unique<nn::LayerNorm>(Features().back());
  }
  Layer operator()(layer::Dropout dropout) const {
    return std::make_unique<nn::Dropout>(dropout.p);
  }
  Layer operator()(layer::Relu /*layer*/) const { return std::make_unique<nn::Function>(Relu); }
  Layer operator()(layer::Gelu /*layer*/) const { return std::make_unique<nn::Function>(Gelu); }
  Layer operator()(layer::Silu /*layer*/) const { return std::make_unique<nn::Function>(Silu); }
  Layer operator()(layer::Tanh /*layer*/) const { return std::make_unique<nn::Function>(Tanh); }
  Layer operator()(layer::Sigmoid /*layer*/) const {
    return std::make_unique<nn::Function>(Sigmoid);
  }
  Layer operator()(layer::Flatten /*layer*/) const {
    return std::make_unique<nn::Function>([](const Tensor& x) { return ToMatrix(x, 1); });
  }

 private:
  const Shape& Features() const {
    if (sample_.empty())
      throw BadInput("it needs features, not single values: put flatten before it");
    return sample_;
  }

  const Shape& Image() const {
    if (sample_.size() != 3) throw BadInput("it needs images of [channels,height,width]");
    return sample_;
  }

  Layer Pool(kernel::PoolMode mode, const layer::Pool& config) const {
    Image();
    const kernel::Pool pool = {mode, config.kernel, {config.stride, config.padding}};
    return std::make_unique<nn::Function>([pool](const Tensor& x) { return Pool2d(x, pool); });
  }

  Shape sample_;
};

Shape SampleShapeAfter(Module& layer, TensorType input) {
  input.shape.insert(input.shape.begin(), 1);
  Trace trace;
  const TraceBinding binding(layer, trace);
  layer.SetTraining(false);
  const Shape shape = layer(trace.Input("$input", input)).shape();
  layer.SetTraining(true);
  return {shape.begin() + 1, shape.end()};
}

}  // namespace

std::unique_ptr<Module> BuildModel(const SequentialConfig& config, const TensorType& input) {
  auto model = std::make_unique<nn::Sequential>();
  Shape sample = input.shape;
  for (size_t i = 0; i < config.layers.size(); ++i) {
    try {
      Module& layer = model->Append(std::visit(LayerFactory(sample), config.layers[i]));
      sample = SampleShapeAfter(layer, {input.dtype, sample});
    } catch (const Error& error) {
      throw BadInput(i < config.origins.size() ? config.origins[i] + ": " : "", "layer ", i,
                     " cannot take samples of shape ", ToString(sample), ": ", error.what());
    }
  }
  return model;
}

}  // namespace lockstep
