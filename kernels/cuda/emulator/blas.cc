// cuBLASLt's products, as its manual defines them. The descriptors are the real library's.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/base/error.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/emulator/state.h"
#include "kernels/expr.h"

namespace lockstep::cuda::emulator {
namespace {

// The library checks the size of each attribute.
template <typename T, typename Getter, typename Object, typename Attribute>
T Get(Getter getter, Object object, Attribute attribute) {
  T value{};
  size_t written = 0;
  if (getter(object, attribute, static_cast<void*>(&value), sizeof(value), &written) !=
      CUBLAS_STATUS_SUCCESS) {
    throw Failure("cuBLASLt has no attribute ", attribute, " of ", sizeof(value), " bytes");
  }
  return value;
}

// A stack of matrices that lie by columns, seen after its transposition.
struct Stack {
  Stack(cublasLtMatrixLayout_t layout, bool transposed) : transposed(transposed) {
    const auto get = cublasLtMatrixLayoutGetAttribute;
    dtype = Get<uint32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE) == CUDA_R_16BF ? DType::kBf16
                                                                                   : DType::kF32;
    rows = Get<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = Get<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    pitch = Get<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    count = Get<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    step = Get<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    valid = rows > 0 && columns > 0 && pitch >= rows;
    if (transposed) std::swap(rows, columns);
  }

  int64_t OffsetOf(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * step + (transposed ? row * pitch + column : column * pitch + row);
  }
  bool IsInWholeVectors() const {
    return std::ranges::all_of(std::array{transposed ? columns : rows, pitch, step},
                               [&](int64_t size) { return size * SizeOf(dtype) % 16 == 0; });
  }
  bool LiesAt(const void* data) const {
    return IsOnGpu(data, (OffsetOf(count - 1, rows - 1, columns - 1) + 1) * SizeOf(dtype));
  }

  bool transposed;
  bool valid;
  DType dtype;
  int64_t rows, columns, pitch, count, step;
};

struct Problem {
  template <typename T>
  static T Read(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute) {
    return Get<T>(cublasLtMatmulDescGetAttribute, operation, attribute);
  }

  Problem(cublasLtMatmulDesc_t op, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
          cublasLtMatrixLayout_t d)
      : a(a, Read<int32_t>(op, CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_N),
        b(b, Read<int32_t>(op, CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N),
        d(d, false),
        aux(this->d),
        epilogue(Read<uint32_t>(op, CUBLASLT_MATMUL_DESC_EPILOGUE)),
        bias(Read<const void*>(op, CUBLASLT_MATMUL_DESC_BIAS_POINTER)),
        aux_data(Read<void*>(op, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER)),
        tf32(Read<int32_t>(op, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F_FAST_TF32) {
    aux.pitch = Read<int64_t>(op, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
    aux.step = Read<int64_t>(op, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE);
  }

  bool Has(uint32_t flags) const { return (epilogue & flags) == flags; }

  const char* BrokenRule() const {
    if (!a.valid || !b.valid || !d.valid) return "a leading dimension is less than its rows";
    if (a.rows != d.rows || b.columns != d.columns || a.columns != b.rows)
      return "the shapes do not fit";
    if (a.count != d.count || b.count != d.count) return "the batch counts differ";
    if (a.dtype != b.dtype || d.dtype < a.dtype) return "there is no product of those types";
    if (Has(CUBLASLT_EPILOGUE_GELU_AUX) &&
        (aux.pitch % 8 != 0 || aux.step % 8 != 0 || aux.pitch < d.rows)) {
      return "the auxiliary matrix's strides are not multiples of 8";
    }
    return nullptr;
  }

  double Factor(const Stack& stack, const void* data, int64_t offset) const {
    const double value = LoadElement(stack.dtype, data, offset);
    return tf32
               ? std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) & ~0x1FFFU)
               : value;
  }

  void Multiply(const void* a_data, const void* b_data, float beta, void* d_data) const {
    for (int64_t i = 0; i < d.count * d.columns * d.rows; ++i) {
      const int64_t row = i % d.rows;
      const int64_t column = i / d.rows % d.columns;
      const int64_t matrix = i / d.rows / d.columns;
      double sum = Has(CUBLASLT_EPILOGUE_BIAS) ? LoadElement(d.dtype, bias, row) : 0;
      if (beta != 0) sum += beta * LoadElement(d.dtype, d_data, d.OffsetOf(matrix, row, column));
      for (int64_t k = 0; k < a.columns; ++k) {
        sum += Factor(a, a_data, a.OffsetOf(matrix, row, k)) *
               Factor(b, b_data, b.OffsetOf(matrix, k, column));
      }
      if (Has(CUBLASLT_EPILOGUE_GELU_AUX))
        StoreElement(d.dtype, aux_data, aux.OffsetOf(matrix, row, column), sum);
      if (Has(CUBLASLT_EPILOGUE_RELU)) sum = Evaluate(ExprOp::kRelu, sum, 0, 0);
      if (Has(CUBLASLT_EPILOGUE_GELU)) sum = Evaluate(ExprOp::kGeluTanh, sum, 0, 0);
      StoreElement(d.dtype, d_data, d.OffsetOf(matrix, row, column), sum);
    }
  }

  Stack a, b, d, aux;
  uint32_t epilogue;
  const void* bias;
  void* aux_data;
  bool tf32;
};

constexpr size_t kWorkspaceBytes = 1000;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(&Mutex());  // Any address but null.
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

// Its algorithm relies on all the alignment that it is promised. Like the real ones, it has an
// activation only for operands in whole vectors, and finds out too late that a bias is not.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int /*wanted*/,
    cublasLtMatmulHeuristicResult_t results[], int* found) {
  const Problem problem(operation, a, b, d);
  if (const char* rule = problem.BrokenRule()) return Refuse(CUBLAS_STATUS_INVALID_VALUE, rule);
  const auto alignment = [&](cublasLtMatmulPreferenceAttributes_t operand) {
    return Get<uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference, operand);
  };
  results[0] = {.algo = {{alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                          alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                          alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}},
                .workspaceSize = kWorkspaceBytes};
  const bool activates = problem.Has(CUBLASLT_EPILOGUE_RELU) || problem.Has(CUBLASLT_EPILOGUE_GELU);
  *found = !activates || results[0].algo.data[2] >= 16 ? 1 : 0;
  const bool whole = results[0].algo.data[0] >= 16 && problem.a.IsInWholeVectors() &&
                     problem.b.IsInWholeVectors() && problem.d.IsInWholeVectors();
  (whole ? Count().whole_terms : Count().ragged_terms) +=
      problem.d.count * problem.d.rows * problem.d.columns * problem.a.columns;
  return *found == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const std::scoped_lock lock(Mutex());
  const Problem problem(operation, a_layout, b_layout, d_layout);
  const auto is_aligned = [](const void* address, uint64_t unit) {
    return std::bit_cast<uintptr_t>(address) % unit == 0;
  };
  if (!is_aligned(a, algorithm->data[0]) || !is_aligned(b, algorithm->data[1]) ||
      !is_aligned(d, algorithm->data[2]) || !is_aligned(workspace, 256) ||
      (problem.Has(CUBLASLT_EPILOGUE_BIAS) && !is_aligned(problem.bias, 16))) {
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "an operand is less aligned than was promised");
  }
  if (!problem.a.LiesAt(a) || !problem.b.LiesAt(b) || !problem.d.LiesAt(d) ||
      workspace_bytes < kWorkspaceBytes || !IsOnGpu(workspace, kWorkspaceBytes)) {
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "an operand does not lie in the GPU's memory");
  }
  const float kept = *static_cast<const float*>(beta);
  if (*static_cast<const float*>(alpha) != 1 || c != d) {
    return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, "only an unscaled product in place is emulated");
  }
  const cudaError_t status = EnqueueKernel(stream, [=] {
    std::fill_n(static_cast<char*>(workspace), kWorkspaceBytes, 1);
    problem.Multiply(a, b, kept, d);
    return "";
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace lockstep::cuda::emulator
