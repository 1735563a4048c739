#pragma once

#include <vector>

#include "kernels/cuda/runtime/memory.h"

namespace lockstep::cuda {

// Writes to a GPU without waiting for it. The bytes go through a ring of pinned memory. Large ones
// then cross on a copy stream to a twin of the ring, while the GPU is still busy with earlier work,
// and only their last hop is on the compute stream. The host blocks only if it laps the GPU.
class Uploader {
 public:
  Uploader(GpuStream& compute, Allocator& allocator);

  void Write(Buffer to, std::span<const std::byte> from);

 private:
  struct Segment {
    PinnedMemory host;
    std::unique_ptr<Allocation> twin;
    Event consumed;
  };

  void WritePiece(Buffer to, std::span<const std::byte> from);
  void MakeRoom(int64_t bytes);

  GpuStream& compute_;
  Allocator& allocator_;
  GpuStream copy_;
  Event arrived_;
  std::vector<Segment> ring_;
  size_t current_ = 0;
  int64_t segment_bytes_ = 0;
  int64_t used_ = 0;  // Of the current segment.
};

}  // namespace lockstep::cuda
