#include "kernels/cuda/libraries/product.h"

#include <algorithm>
#include <bit>

// cuBLASLt's matrices lie by columns, so it sees each of ours that lies by rows as its transpose.
// It is therefore asked for yᵀ = bᵀ · aᵀ, whose rows are what a bias runs along.
namespace lockstep::cuda {
namespace {

// What NVIDIA advises for Hopper. Earlier GPUs use less of it.
constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20;

cublasLtEpilogue_t EpilogueOf(const ProductProblem& problem) {
  const bool bias = problem.has_bias;
  if (!problem.activation) return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (problem.activation == ExprOp::kRelu)
    return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (problem.keeps_preactivation)
    return bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
  return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

}  // namespace

Product::Layout Product::Describe(const Matrices& stack, DType dtype, int64_t count) {
  cublasLtMatrixLayout_t handle = nullptr;
  Check(cublasLtMatrixLayoutCreate(&handle, dtype == DType::kBf16 ? CUDA_R_16BF : CUDA_R_32F,
                                   stack.by_columns ? stack.rows : stack.columns,
                                   stack.by_columns ? stack.columns : stack.rows, stack.pitch),
        "describe a matrix");
  Layout layout(handle);
  if (count == 1) return layout;
  const auto batch = static_cast<int32_t>(count);
  Check(cublasLtMatrixLayoutSetAttribute(handle, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                         sizeof(batch)),
        "describe a stack of matrices");
  Check(cublasLtMatrixLayoutSetAttribute(handle, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                         &stack.step, sizeof(stack.step)),
        "describe a stack of matrices");
  return layout;
}

template <typename T>
void Product::Set(cublasLtMatmulDescAttributes_t attribute, T value) {
  Check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute,
                                       static_cast<const void*>(&value), sizeof(value)),
        "describe a product");
}

Product::Product(Handles& handles, const ProductProblem& problem)
    : handles_(handles),
      problem_(problem),
      a_(Describe(problem.a, problem.factors, problem.y.count)),
      b_(Describe(problem.b, problem.factors, problem.y.count)),
      y_(Describe(problem.y, problem.result, problem.y.count)) {
  const bool tf32 = problem.tf32 && problem.factors == DType::kF32;
  cublasLtMatmulDesc_t operation = nullptr;
  Check(cublasLtMatmulDescCreate(
            &operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
        "describe a product");
  operation_.reset(operation);
  Set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, problem.b.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, problem.a.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueOf(problem));
  if (problem.keeps_preactivation) {
    Set<int64_t>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, problem.y.pitch);
    Set<int64_t>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, problem.y.step);
  }
}

void Product::SetEpilogueOperands(const void* bias, const void* preactivation) {
  if (problem_.has_bias) Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  if (problem_.keeps_preactivation) Set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, preactivation);
}

bool Product::Choose() {
  cublasLtMatmulPreference_t handle = nullptr;
  Check(cublasLtMatmulPreferenceCreate(&handle), "take preferences");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(handle);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    Check(cublasLtMatmulPreferenceSetAttribute(handle, attribute, &value, sizeof(value)),
          "take preferences");
  };
  const auto alignment_of = [&](DType dtype) {
    return static_cast<uint32_t>(std::max(problem_.alignment, SizeOf(dtype)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
  // The other ways to split a sum round its parts to y's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(problem_.factors));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(problem_.factors));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(problem_.result));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(problem_.result));
  // The heuristic reads the alignment of these two off their addresses, and nothing else.
  const auto* worst = std::bit_cast<const void*>(uintptr_t{alignment_of(problem_.result)});
  SetEpilogueOperands(worst, worst);

  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handles_.blas(), operation_.get(), b_.get(), a_.get(),
                                     y_.get(), y_.get(), handle, 1, &choice_, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  // An epilogue that it lacks may also count as a bad value.
  if (status == CUBLAS_STATUS_INVALID_VALUE && (problem_.has_bias || problem_.activation))
    return false;
  Check(status, "choose an algorithm");
  return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
}

std::unique_ptr<Product> Product::Plan(Handles& handles, const ProductProblem& problem) {
  for (const int64_t size : {problem.y.count, problem.a.rows, problem.a.pitch, problem.b.rows,
                             problem.b.pitch, problem.y.pitch}) {
    if (size > INT32_MAX) return nullptr;
  }
  // The heuristic is reported to accept a bias that its kernel then cannot read.
  if (problem.has_bias && problem.alignment < kVectorBytes) return nullptr;
  const bool has_epilogue = problem.has_bias || problem.activation;
  if (problem.adds_to_result && (has_epilogue || problem.result != DType::kF32)) return nullptr;
  constexpr int64_t kPreactivationUnit = 8;
  if (problem.keeps_preactivation && problem.y.pitch % kPreactivationUnit != 0) return nullptr;
  std::unique_ptr<Product> product(new Product(handles, problem));
  return product->Choose() ? std::move(product) : nullptr;
}

void Product::Run(const Operands& operands, void* workspace, const GpuStream& stream) {
  const float one = 1;
  const float kept = problem_.adds_to_result ? 1 : 0;
  SetEpilogueOperands(operands.bias, operands.preactivation);
  Check(cublasLtMatmul(handles_.blas(), operation_.get(), &one, operands.b, b_.get(), operands.a,
                       a_.get(), &kept, operands.y, y_.get(), operands.y, y_.get(), &choice_.algo,
                       workspace, choice_.workspaceSize, stream.Use()),
        "multiply matrices");
}

}  // namespace lockstep::cuda
