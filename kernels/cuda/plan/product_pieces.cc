#include "kernels/cuda/plan/product_pieces.h"

#include <algorithm>
#include <array>

#include "kernels/base/rounding.h"

namespace lockstep::cuda {
namespace {

// Below this, a second launch may cost more than the faster kernel saves.
constexpr int64_t kLongAxis = 1024;
// More than a vector, since cuBLASLt is reported to choose badly for odd numbers of them.
constexpr int64_t kBulkUnit = 64;

bool IsWholeVectors(int64_t elements, DType dtype) {
  return elements * SizeOf(dtype) % kVectorBytes == 0;
}

bool IsLongAndRagged(int64_t size, DType dtype) {
  return size >= kLongAxis && !IsWholeVectors(size, dtype);
}

bool LinesAreAligned(const ProductProblem& problem) {
  return problem.alignment >= kVectorBytes &&
         std::ranges::all_of(std::array{problem.a, problem.b, problem.y},
                             [&](const Matrices& stack) {
                               return IsWholeVectors(stack.pitch, problem.factors) &&
                                      IsWholeVectors(stack.step, problem.factors);
                             });
}

struct Stretch {
  int64_t begin;
  int64_t size;
};

}  // namespace

int64_t PitchFor(int64_t columns, DType dtype) {
  return IsLongAndRagged(columns, dtype) ? RoundUp(columns, kBulkUnit) : columns;
}

std::vector<ProductPiece> CutProduct(const ProductProblem& whole) {
  const auto cut = [&](int64_t size, bool along_a_line) -> std::vector<Stretch> {
    if (!along_a_line || !IsLongAndRagged(size, whole.factors) || !LinesAreAligned(whole))
      return {{0, size}};
    const int64_t rest = size % kBulkUnit;
    return {{0, size - rest}, {size - rest, rest}};
  };
  std::vector<ProductPiece> pieces;
  for (const Stretch rows : cut(whole.y.rows, whole.a.by_columns)) {
    for (const Stretch columns : cut(whole.y.columns, true)) {
      for (const Stretch depth : cut(whole.a.columns, !whole.a.by_columns || whole.b.by_columns)) {
        ProductProblem part = whole;
        part.y.rows = part.a.rows = rows.size;
        part.y.columns = part.b.columns = columns.size;
        part.a.columns = part.b.rows = depth.size;
        part.adds_to_result = depth.begin > 0;
        pieces.push_back({part, rows.begin, columns.begin, depth.begin});
      }
    }
  }
  return pieces;
}

}  // namespace lockstep::cuda
