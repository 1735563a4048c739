#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include "engine/nn/module.h"

// Variables have the names, layouts and default initial distributions of PyTorch's layers.
namespace lockstep::nn {

// A linear layer, however it keeps its weight. It can be given a low-rank adapter (Hu et al.,
// 2021), under PEFT's names.
class Adaptable : public Module {
 public:
  void AddAdapter(int64_t rank, double scale);

 protected:
  Adaptable(int64_t in, int64_t out) : in_(in), out_(out) {}
  virtual Tensor Project(const Tensor& x) const = 0;

 private:
  Tensor Forward(const Tensor& x) const final;

  int64_t in_;
  int64_t out_;
  double scale_ = 1;
  const Module* down_ = nullptr;
  const Module* up_ = nullptr;
};

class Linear : public Adaptable {
 public:
  Linear(int64_t in, int64_t out, bool bias = true);
  Linear(int64_t in, int64_t out, Initializer weight, bool bias = false);  // Which starts as 0.

 private:
  Tensor Project(const Tensor& x) const override;

  const Tensor& weight_;
  const Tensor* bias_ = nullptr;
};

struct Conv2dOptions {
  std::array<int64_t, 2> size = {1, 1};
  kernel::Conv conv;
  bool bias = true;
  Initializer weight;  // Optional.
};

class Conv2d : public Module {
 public:
  Conv2d(int64_t in, int64_t out, const Conv2dOptions& options);

 private:
  Tensor Forward(const Tensor& x) const override;

  kernel::Conv conv_;
  const Tensor* weight_;
  const Tensor* bias_ = nullptr;
};

// Throws kBadInput, naming the current module, unless each channel has more than one value.
void CheckBatchStatistics(const Tensor& x);

// Over axis 1 of an input of rank 2 or more.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t channels);

 private:
  Tensor Forward(const Tensor& x) const override;

  const Tensor& weight_;
  const Tensor& bias_;
  const Tensor& running_mean_;
  const Tensor& running_variance_;
  const Tensor& batches_;
};

class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t features, double epsilon = 1e-5);

 private:
  Tensor Forward(const Tensor& x) const override;

  const Tensor& weight_;
  const Tensor& bias_;
  double epsilon_;
};

class RmsNorm : public Module {
 public:
  RmsNorm(int64_t features, double epsilon);

 private:
  Tensor Forward(const Tensor& x) const override;

  const Tensor& weight_;
  double epsilon_;
};

class Embedding : public Module {
 public:
  // Looking up the row `padding` gives it no gradient.
  Embedding(int64_t rows, int64_t features, Initializer initializer,
            std::optional<int64_t> padding = {});
  const Tensor& weight() const { return weight_; }

 private:
  Tensor Forward(const Tensor& indices) const override;

  const Tensor& weight_;
  std::optional<int64_t> padding_;
};

class Dropout : public Module {
 public:
  explicit Dropout(double p) : p_(p) {}

 private:
  Tensor Forward(const Tensor& x) const override;

  double p_;
};

// A layer with no variables.
class Function : public Module {
 public:
  explicit Function(std::function<Tensor(const Tensor&)> function)
      : function_(std::move(function)) {}

 private:
  Tensor Forward(const Tensor& x) const override { return function_(x); }

  std::function<Tensor(const Tensor&)> function_;
};

// Runs its layers in order. They are named by their position.
class Sequential : public Module {
 public:
  Module& Append(std::unique_ptr<Module> layer);

 private:
  Tensor Forward(const Tensor& x) const override;

  std::vector<const Module*> layers_;
};

}  // namespace lockstep::nn
