#pragma once

#include <utility>

#include "kernels/gpu/plan/chain.h"
#include "kernels/matrices.h"
#include "kernels/mps/runtime/functions.h"

namespace lockstep::mps {

// As Device::ChooseLayouts. Metal Performance Shaders get gapless f32 operands.
void ChooseLayouts(const kernel::Matmul& op, KernelSpec& spec);
void ChooseLayouts(const kernel::Conv& op, KernelSpec& spec);

class Chain final : public gpu::Chain {
 public:
  Chain(Functions& functions, KernelSpec spec)
      : gpu::Chain(functions, std::move(spec)), functions_(functions) {}

  void AddProduct(const gpu::Operand& y) override;
  void AddConvolution(const gpu::Operand& result) override;
  void AddAverage(const kernel::Pool& op, bool backward) override;

 private:
  void AddDeepProduct(const Matrices& a, const Matrices& b, const Matrices& y,
                      const gpu::Operand& result);
  void AddGraph(const api::GraphSpec& spec, const gpu::Operand& result);

  Functions& functions_;
};

}  // namespace lockstep::mps
