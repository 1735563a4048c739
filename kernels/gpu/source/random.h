#pragma once

#include "kernels/gpu/source/operands.h"

namespace lockstep::gpu {

struct PhiloxBlock {
  unsigned a, b, c, d;
};

// As kernels/base/philox.h, which needs the standard library.
GPU_INLINE PhiloxBlock Philox(UInt64 key, UInt64 block, unsigned step, unsigned stream) {
  PhiloxBlock words = {static_cast<unsigned>(block), static_cast<unsigned>(block >> 32), step,
                       stream};
  auto key0 = static_cast<unsigned>(key);
  auto key1 = static_cast<unsigned>(key >> 32);
  for (int i = 0; i < 10; ++i) {
    const UInt64 product0 = UInt64{0xD2511F53} * words.a;
    const UInt64 product1 = UInt64{0xCD9E8D57} * words.c;
    words = PhiloxBlock{
        static_cast<unsigned>(product1 >> 32) ^ words.b ^ key0, static_cast<unsigned>(product1),
        static_cast<unsigned>(product0 >> 32) ^ words.d ^ key1, static_cast<unsigned>(product0)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return words;
}

// Four neighbours mostly share one Philox block, so a thread takes four.
GPU_INLINE void RunRandom(GPU_THREAD const RandomArgs& args, Thread self) {
  const Int64 item = NumberOf(self);
  if (item >= args.threads) return;
  const int inner = args.loops.count - 1;
  const Int64 length = args.loops.sizes[inner];
  const Int64 groups = (length + kRandomWidth - 1) / kRandomWidth;
  const Int64 first = item % groups * kRandomWidth;
  const Offsets outer = OffsetsAt(args.loops, inner, item / groups);
  const Int64 start = args.offset + args.key[2] * args.row_stride + outer.first;

  Four four = {};
  Int64 block = -1;
  PhiloxBlock words = {};
  for (int i = 0; i < kRandomWidth; ++i) {
    const Int64 number = start + (first + i) * args.loops.strides[inner][0];
    if (number >> 2 != block) {
      block = number >> 2;
      words = Philox(args.key[0], block, static_cast<unsigned>(args.key[1]), args.stream);
    }
    // Selected, not indexed, so that the words stay in registers.
    const unsigned low = (number & 1) == 0 ? words.a : words.b;
    const unsigned high = (number & 1) == 0 ? words.c : words.d;
    four.lanes[i] = static_cast<float>(((number & 2) == 0 ? low : high) >> 8) / (1 << 24);
  }
  StoreUpToFour<float>(args.y, outer.second + first, length - first, four);
}

}  // namespace lockstep::gpu
