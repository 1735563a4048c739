#pragma once

#include <optional>

#include "kernels/cuda/libraries/handles.h"
#include "kernels/expr.h"
#include "kernels/matrices.h"

namespace lockstep::cuda {

inline constexpr int64_t kVectorBytes = 16;

// y = activation(a · b + bias), summed in f32. y lies by rows. The bias, and the copy of y before
// its activation, have y's type.
struct ProductProblem {
  Matrices a, b, y;
  DType factors = DType::kF32;
  DType result = DType::kF32;
  bool has_bias = false;
  std::optional<ExprOp> activation;  // kRelu or kGeluTanh.
  bool keeps_preactivation = false;
  bool adds_to_result = false;  // y += a · b, in f32 and with no epilogue.
  bool tf32 = false;
  int64_t alignment = 1;  // Of every operand.
};

// A matrix product by cuBLASLt, with its algorithm chosen.
class Product {
 public:
  struct Operands {
    const void* a;
    const void* b;
    void* y;
    const void* bias = nullptr;
    void* preactivation = nullptr;
  };

  // Null if cuBLASLt has no algorithm for it.
  static std::unique_ptr<Product> Plan(Handles& handles, const ProductProblem& problem);

  int64_t workspace_bytes() const { return static_cast<int64_t>(choice_.workspaceSize); }
  // The workspace is aligned to 256 bytes.
  void Run(const Operands& operands, void* workspace, const GpuStream& stream);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  Product(Handles& handles, const ProductProblem& problem);

  static Layout Describe(const Matrices& stack, DType dtype, int64_t count);
  template <typename T>
  void Set(cublasLtMatmulDescAttributes_t attribute, T value);
  void SetEpilogueOperands(const void* bias, const void* preactivation);
  bool Choose();

  Handles& handles_;
  ProductProblem problem_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_, b_, y_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace lockstep::cuda
