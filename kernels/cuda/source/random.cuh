#pragma once

#include "kernels/base/philox.h"
#include "kernels/cuda/source/operands.cuh"

namespace lockstep::cuda {

// Four neighbours mostly share one Philox block, so a thread takes four.
extern "C" __global__ void __launch_bounds__(kBlockThreads) Random(const RandomArgs args) {
  const int64_t thread = ThreadNumber();
  if (thread >= args.threads) return;
  const int inner = args.loops.count - 1;
  const int64_t length = args.loops.sizes[inner];
  const int64_t groups = (length + RandomArgs::kWidth - 1) / RandomArgs::kWidth;
  const int64_t first = thread % groups * RandomArgs::kWidth;
  const Offsets outer = OffsetsAt(args.loops, inner, thread / groups);
  const int64_t start = args.offset + args.key[2] * args.row_stride + outer.first;

  Four four = {};
  int64_t block = -1;
  std::array<uint32_t, 4> words = {};
  for (int i = 0; i < RandomArgs::kWidth; ++i) {
    const int64_t number = start + (first + i) * args.loops.strides[inner][0];
    if (number >> 2 != block) {
      block = number >> 2;
      words = Philox(args.key[0], block, static_cast<uint32_t>(args.key[1]), args.stream);
    }
    // Selected, not indexed, so that the words stay in registers.
    const uint32_t low = (number & 1) == 0 ? words[0] : words[1];
    const uint32_t high = (number & 1) == 0 ? words[2] : words[3];
    four.lanes[i] = UnitFloat((number & 2) == 0 ? low : high);
  }
  StoreUpToFour(args.y + outer.second + first, length - first, four);
}

}  // namespace lockstep::cuda
