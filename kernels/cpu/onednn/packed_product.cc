#include "kernels/cpu/onednn/packed_product.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "kernels/base/error.h"
#include "kernels/base/rounding.h"

namespace lockstep::cpu {
namespace {

struct Span {
  int64_t first;
  int64_t size;
};

// One of `parts` even pieces, in whole cache lines.
Span PieceOf(int64_t length, int64_t part, int64_t parts) {
  constexpr int64_t kLine = kBufferAlignment / sizeof(float);
  const int64_t lines = DivideUp(length, kLine);
  const auto bound = [&](int64_t i) { return std::min(length, lines * i / parts * kLine); };
  return {bound(part), bound(part + 1) - bound(part)};
}

// Each thread packs its own rows of a and columns of b, so square pieces pack the least.
int64_t RowParts(int64_t rows, int64_t columns, int64_t threads) {
  const auto packed = [&](int64_t parts) { return rows / parts + columns * parts / threads; };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= threads; ++parts) {
    if (threads % parts == 0 && packed(parts) <= packed(best)) best = parts;
  }
  return best;
}

struct PackedProduct {
  Matrices a;
  Matrices b;
  int64_t pitch;  // Of y.
  Addend addend;

  dnnl_status_t Run(const KernelArgs& args, Span rows, Span columns) const {
    if (rows.size == 0 || columns.size == 0) return dnnl_success;
    float* y = Output(0).In(args) + rows.first * pitch + columns.first;
    for (int64_t row = 0; addend == Addend::kBias && row < rows.size; ++row) {
      std::copy_n(Input(2).In(args) + columns.first, columns.size, y + row * pitch);
    }
    return dnnl_sgemm(a.by_columns ? 'T' : 'N', b.by_columns ? 'T' : 'N', rows.size, columns.size,
                      a.columns, 1, Input(0).In(args) + a.OffsetOf(rows.first, 0), a.pitch,
                      Input(1).In(args) + b.OffsetOf(0, columns.first), b.pitch,
                      addend == Addend::kNone ? 0 : 1, y, pitch);
  }
};

}  // namespace

bool PackingPays(const Matrices& b, Addend addend) {
  constexpr int64_t kWide = 512;
  constexpr int64_t kPageFloats = 1024;
  // Rows that are a multiple of 4 KiB apart share one set of the cache, which halves the speed of
  // the primitive. It packs such a b by itself only if its width is a power of two.
  const bool aliased =
      !b.by_columns && b.pitch % kPageFloats == 0 &&
      !(b.columns == b.pitch && std::has_single_bit(static_cast<uint64_t>(b.columns)));
  // A bias costs the GEMM one more pass over the result, which only a deep product repays.
  return aliased || (b.columns >= kWide && (addend != Addend::kBias || b.rows >= kWide));
}

void PlanPackedProduct(const Matrices& a, const Matrices& b, const Matrices& y, Addend addend,
                       Sequence& steps) {
  const int threads = steps.threads();
  const int64_t row_parts = RowParts(a.rows, b.columns, threads);
  steps.Add([=, product = PackedProduct{a, b, y.pitch, addend}](const KernelArgs& args) {
    std::atomic<dnnl_status_t> failure = dnnl_success;
    // The GEMM's own threads would wait for each other at every panel.
    ParallelFor(threads, threads, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t part = begin; part < end; ++part) {
        const dnnl_status_t status =
            product.Run(args, PieceOf(product.a.rows, part % row_parts, row_parts),
                        PieceOf(product.b.columns, part / row_parts, threads / row_parts));
        if (status != dnnl_success) failure = status;
      }
    });
    if (failure != dnnl_success) throw Failure("oneDNN failed with status ", failure.load());
  });
}

}  // namespace lockstep::cpu
