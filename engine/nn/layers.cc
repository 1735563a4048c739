#include "engine/nn/layers.h"

#include "engine/nn/initializers.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep::nn {
namespace {

constexpr double kNormEpsilon = 1e-5;
constexpr double kRunningMomentum = 0.1;

Tensor OrUndefined(const Tensor* tensor) { return tensor != nullptr ? *tensor : Tensor(); }

}  // namespace

void Adaptable::AddAdapter(int64_t rank, double scale) {
  scale_ = scale;
  down_ = &Add<Linear>("lora_A", in_, rank, /*bias=*/false);
  up_ = &Add<Linear>("lora_B", rank, out_, Constant(0));
}

Tensor Adaptable::Forward(const Tensor& x) const {
  if (down_ == nullptr) return Project(x);
  // As matrices, so that the last product can add the first.
  const Tensor rows = ToMatrix(x);
  const Tensor base = Project(rows);
  const Tensor low = (*down_)(rows);
  Shape shape = x.shape();
  shape.back() = out_;
  return Reshape((*up_)(scale_ == 1 ? low : low * scale_) + base, shape);
}

Linear::Linear(int64_t in, int64_t out, bool bias)
    : Adaptable(in, out),
      weight_(AddParameter("weight", {out, in}, FanInUniform(in))),
      bias_(bias ? &AddParameter("bias", {out}, FanInUniform(in)) : nullptr) {}

Linear::Linear(int64_t in, int64_t out, Initializer weight, bool bias)
    : Adaptable(in, out),
      weight_(AddParameter("weight", {out, in}, std::move(weight))),
      bias_(bias ? &AddParameter("bias", {out}, Constant(0)) : nullptr) {}

Tensor Linear::Project(const Tensor& x) const {
  return Affine(x, Transpose(weight_), OrUndefined(bias_));
}

Conv2d::Conv2d(int64_t in, int64_t out, const Conv2dOptions& options) : conv_(options.conv) {
  const int64_t groups = conv_.groups;
  if (groups < 1 || in % groups != 0 || out % groups != 0) {
    throw BadInput(in, " input channels and ", out, " output channels do not both divide into ",
                   groups, " groups");
  }
  const Shape shape = {out, in / groups, options.size[0], options.size[1]};
  CheckShape(shape);
  const Initializer uniform = FanInUniform(shape[1] * shape[2] * shape[3]);
  weight_ = &AddParameter("weight", shape, options.weight ? options.weight : uniform);
  if (options.bias) bias_ = &AddParameter("bias", {out}, uniform);
}

Tensor Conv2d::Forward(const Tensor& x) const {
  return lockstep::Conv2d(x, *weight_, OrUndefined(bias_), conv_);
}

void CheckBatchStatistics(const Tensor& x) {
  if (x.elements() >= 2 * x.size(1)) return;
  throw BadInput("the batch norm \"", NameScope::Current(), "\" cannot train on a batch of ",
                 x.size(0), ": it needs more than one value per channel. Choose another batch or ",
                 "micro-batch size, or drop the last batch");
}

BatchNorm::BatchNorm(int64_t channels)
    : weight_(AddParameter("weight", {channels}, Constant(1))),
      bias_(AddParameter("bias", {channels}, Constant(0))),
      running_mean_(AddBuffer("running_mean", {DType::kF32, {channels}}, Constant(0))),
      running_variance_(AddBuffer("running_var", {DType::kF32, {channels}}, Constant(1))),
      batches_(AddBuffer("num_batches_tracked", {DType::kI64, {}}, Constant(0))) {}

Tensor BatchNorm::Forward(const Tensor& x) const {
  const int64_t samples = x.size(0);
  const int64_t channels = x.size(1);
  const int64_t pixels = NumElements(Shape(x.shape().begin() + 2, x.shape().end()));
  if (x.rank() != 2 && x.rank() != 4) {
    return Reshape(Forward(Reshape(x, {samples, channels, pixels, 1})), x.shape());
  }
  if (!training()) {
    return BatchNormWith(x, running_mean_, running_variance_, weight_, bias_, kNormEpsilon);
  }
  CheckBatchStatistics(x);
  const auto count = static_cast<double>(samples * pixels);
  const auto [y, mean, variance] = lockstep::BatchNorm(x, weight_, bias_, kNormEpsilon);
  const double decay = 1 - kRunningMomentum;
  // No one number is count / (count - 1), which a traced model could not follow to other batches.
  const Tensor unbiased = variance * count / (count - 1);
  running_mean_.Assign(Fold(running_mean_, decay, kRunningMomentum * mean));
  running_variance_.Assign(Fold(running_variance_, decay, kRunningMomentum * unbiased));
  batches_.Assign(Fold(batches_, 1, Full({DType::kF32, {}}, 1)));
  return y;
}

LayerNorm::LayerNorm(int64_t features, double epsilon)
    : weight_(AddParameter("weight", {features}, Constant(1))),
      bias_(AddParameter("bias", {features}, Constant(0))),
      epsilon_(epsilon) {}

Tensor LayerNorm::Forward(const Tensor& x) const {
  return lockstep::LayerNorm(x, weight_, bias_, epsilon_);
}

RmsNorm::RmsNorm(int64_t features, double epsilon)
    : weight_(AddParameter("weight", {features}, Constant(1))), epsilon_(epsilon) {}

Tensor RmsNorm::Forward(const Tensor& x) const { return lockstep::RmsNorm(x, weight_, epsilon_); }

Embedding::Embedding(int64_t rows, int64_t features, Initializer initializer,
                     std::optional<int64_t> padding)
    : weight_(AddParameter("weight", {rows, features}, std::move(initializer))),
      padding_(padding) {}

Tensor Embedding::Forward(const Tensor& indices) const {
  Tensor rows = Gather(weight_, indices);
  if (!padding_) return rows;
  Shape column = indices.shape();
  column.push_back(1);
  return Where(Equal(Reshape(indices, column), static_cast<double>(*padding_)), StopGradient(rows),
               rows);
}

Tensor Dropout::Forward(const Tensor& x) const { return training() ? lockstep::Dropout(x, p_) : x; }

Module& Sequential::Append(std::unique_ptr<Module> layer) {
  Module& added = AddModule(std::to_string(layers_.size()), std::move(layer));
  layers_.push_back(&added);
  return added;
}

Tensor Sequential::Forward(const Tensor& x) const {
  Tensor y = x;
  for (const Module* layer : layers_) y = (*layer)(y);
  return y;
}

}  // namespace lockstep::nn
