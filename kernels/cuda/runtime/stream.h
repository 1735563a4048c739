#pragma once

#include "kernels/buffer.h"
#include "kernels/cuda/runtime/status.h"

namespace lockstep::cuda {

inline void* AddressOf(Buffer buffer) {
  return static_cast<std::byte*>(buffer.handle) + buffer.offset;
}

// Makes that GPU the calling thread's.
void UseGpu(int gpu);

class GpuStream final : public Stream {
 public:
  enum class Priority : uint8_t { kNormal, kHigh };

  explicit GpuStream(int gpu, Priority priority = Priority::kNormal);

  // For a stream that came from a CUDA device.
  static GpuStream& Of(Stream& stream) { return static_cast<GpuStream&>(stream); }

  int gpu() const { return gpu_; }
  // Also makes the stream's GPU the calling thread's, as any call that takes the handle needs.
  cudaStream_t Use() const;

  void Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const;
  void Synchronize() override;

 private:
  int gpu_;
  Owned<cudaStream_t, cudaStreamDestroy> handle_;
};

// A point in a stream. Until it is first marked, waiting for it ends at once.
class Event {
 public:
  explicit Event(int gpu);

  void Mark(const GpuStream& stream);
  // Holds later work on `stream` until the point that was last marked.
  void Hold(const GpuStream& stream) const;
  // Blocks the host until then.
  void Await() const;

 private:
  Owned<cudaEvent_t, cudaEventDestroy> handle_;
};

}  // namespace lockstep::cuda
