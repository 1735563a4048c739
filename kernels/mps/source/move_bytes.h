#pragma once

#include "kernels/gpu/source/operands.h"
#include "kernels/mps/source/arguments.h"

namespace lockstep::gpu {

// A blit would end the compute encoder, and on macOS is promised only for multiples of 4 bytes.
GPU_INLINE void RunMoveBytes(GPU_THREAD const MoveBytesArgs& args, Thread self) {
  using Word = Pack<unsigned, kMovedBytes / 4>;
  const Int64 first = NumberOf(self) * kMovedBytes;
  if (first + kMovedBytes <= args.count && IsAligned<Word>(args.from) && IsAligned<Word>(args.to)) {
    const Word word = *ArrayAt<Word>(args.from + first);
    *ArrayAt<Word>(args.to + first) = word;
    return;
  }
  for (Int64 i = first; i < first + kMovedBytes && i < args.count; ++i) args.to[i] = args.from[i];
}

}  // namespace lockstep::gpu
