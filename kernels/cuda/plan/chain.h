#pragma once

#include <utility>

#include "kernels/cuda/plan/context.h"
#include "kernels/gpu/plan/chain.h"
#include "kernels/gpu/plan/images.h"

namespace lockstep::cuda {

using gpu::Call;
using gpu::ImageOrder;
using gpu::Operand;
using gpu::Term;

class Chain final : public gpu::Chain {
 public:
  Chain(Context& context, KernelSpec spec)
      : gpu::Chain(context.functions, std::move(spec)), context_(context) {}

  Context& context() const { return context_; }

  void AddProduct(const Operand& y) override;
  void AddConvolution(const Operand& result) override;
  void AddAverage(const kernel::Pool& op, bool backward) override;

 private:
  Context& context_;
};

}  // namespace lockstep::cuda
