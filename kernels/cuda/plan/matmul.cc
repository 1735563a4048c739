#include <algorithm>

#include "kernels/base/error.h"
#include "kernels/cuda/plan/kernels.h"
#include "kernels/cuda/plan/product_pieces.h"
#include "kernels/layouts.h"

namespace lockstep::cuda {
namespace {

void AddPiece(Chain& chain, const ProductPiece& piece, const std::shared_ptr<Product>& product,
              const Operand& y, const Operand& workspace) {
  chain.Add([=, &chain](const Call& call) {
    const auto at = [&](const Operand& operand, int64_t element) {
      return call.At(operand) + element * SizeOf(operand.desc.dtype);
    };
    const ProductProblem& problem = piece.problem;
    const int64_t corner = problem.y.OffsetOf(piece.row, piece.column);
    product->Run({at(chain.Input(0), problem.a.OffsetOf(piece.row, piece.depth)),
                  at(chain.Input(1), problem.b.OffsetOf(piece.depth, piece.column)), at(y, corner),
                  problem.has_bias ? at(chain.Input(2), piece.column) : nullptr,
                  problem.keeps_preactivation ? at(chain.Output(1), corner) : nullptr},
                 call.At(workspace), GpuStream::Of(call.stream));
  });
}

// Adds a · b into `y`, with the kernel's whole epilogue or none of it, if cuBLASLt can.
bool TryProduct(Chain& chain, const Operand& y, bool with_epilogue) {
  const KernelSpec& spec = chain.spec();
  ProductProblem problem = {.a = AsMatrices(spec.inputs[0]).value(),
                            .b = AsMatrices(spec.inputs[1]).value(),
                            .y = AsMatrices(y.desc).value(),
                            .factors = spec.inputs[0].dtype,
                            .result = y.desc.dtype,
                            .tf32 = chain.context().tf32,
                            .alignment = spec.alignment};
  MergeRows(problem.a, problem.b, problem.y);
  if (with_epilogue) {
    problem.has_bias = spec.inputs.size() > 2;
    problem.activation = std::get<kernel::Matmul>(spec.op).activation;
    problem.keeps_preactivation = spec.outputs.size() > 1;
  }
  const std::vector<ProductPiece> pieces = CutProduct(problem);
  std::vector<std::shared_ptr<Product>> products;
  int64_t workspace_bytes = 0;
  for (const ProductPiece& piece : pieces) {
    products.push_back(Product::Plan(chain.context().handles, piece.problem));
    if (!products.back()) return false;
    workspace_bytes = std::max(workspace_bytes, products.back()->workspace_bytes());
  }
  const Operand workspace = chain.Workspace(workspace_bytes);
  for (size_t i = 0; i < pieces.size(); ++i) AddPiece(chain, pieces[i], products[i], y, workspace);
  return true;
}

bool HasLibraryEpilogue(const KernelSpec& spec) {
  const DType result = spec.outputs[0].dtype;
  if (result < spec.inputs[0].dtype) return false;
  if (spec.inputs.size() > 2 && (!IsBias(spec.inputs[2]) || spec.inputs[2].dtype != result))
    return false;
  return !std::get<kernel::Matmul>(spec.op).activation || FusesActivation(spec);
}

}  // namespace

void ChooseLayouts(const kernel::Matmul& /*op*/, KernelSpec& spec, bool /*tf32*/) {
  TensorDesc& a = spec.inputs[0];
  TensorDesc& b = spec.inputs[1];
  if (a.elements() == 0 || b.elements() == 0) return;
  const bool mixed = a.dtype != b.dtype;
  for (TensorDesc* factor : {&a, &b}) {
    if (mixed) Widen(*factor);
    if (!AsMatrices(*factor)) MakeRowMajor(*factor);
  }
}

bool FusesActivation(const KernelSpec& matmul) {
  const std::optional<ExprOp> activation = std::get<kernel::Matmul>(matmul.op).activation;
  // Beside a ReLU, cuBLASLt keeps only a bit for each element. Its GELU promises no precision.
  if (activation == ExprOp::kRelu) return matmul.outputs.size() == 1;
  return activation == ExprOp::kGeluTanh && matmul.outputs[0].dtype == DType::kBf16;
}

void Chain::AddProduct(const Operand& y) {
  if (TryProduct(*this, y, /*with_epilogue=*/false)) return;
  throw Failure("cuBLASLt has no algorithm for ", ToString(spec().inputs[0].shape), " times ",
                ToString(spec().inputs[1].shape));
}

void Plan(const kernel::Matmul& op, Chain& chain) {
  const KernelSpec& spec = chain.spec();
  const bool fused = spec.inputs[0].elements() > 0 && spec.outputs[0].elements() > 0 &&
                     HasLibraryEpilogue(spec) &&
                     TryProduct(chain, chain.Output(0), /*with_epilogue=*/true);
  if (!fused) gpu::Plan(op, chain);
}

}  // namespace lockstep::cuda
