#include "kernels/cuda/runtime/stream.h"

namespace lockstep::cuda {

void UseGpu(int gpu) { Check(cudaSetDevice(gpu), "use the GPU"); }

GpuStream::GpuStream(int gpu, Priority priority) : gpu_(gpu) {
  UseGpu(gpu);
  int least = 0;
  int greatest = 0;
  Check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "read stream priorities");
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                     priority == Priority::kHigh ? greatest : least),
        "create a stream");
  handle_.reset(stream);
}

cudaStream_t GpuStream::Use() const {
  UseGpu(gpu_);
  return handle_.get();
}

void GpuStream::Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const {
  if (bytes > 0) Check(cudaMemcpyAsync(to, from, bytes, kind, Use()), "copy memory");
}

void GpuStream::Synchronize() { Check(cudaStreamSynchronize(Use()), "finish its work"); }

Event::Event(int gpu) {
  UseGpu(gpu);
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  handle_.reset(event);
}

void Event::Mark(const GpuStream& stream) {
  Check(cudaEventRecord(handle_.get(), stream.Use()), "record an event");
}

void Event::Hold(const GpuStream& stream) const {
  Check(cudaStreamWaitEvent(stream.Use(), handle_.get(), cudaEventWaitDefault), "join two streams");
}

void Event::Await() const { Check(cudaEventSynchronize(handle_.get()), "finish its work"); }

}  // namespace lockstep::cuda
