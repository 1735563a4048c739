#include "kernels/cuda/runtime/memory.h"

#include <algorithm>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/base/number_text.h"

namespace lockstep::cuda {
namespace {

class GpuAllocation final : public Allocation {
 public:
  GpuAllocation(void* data, int64_t bytes, std::shared_ptr<std::atomic<int64_t>> held)
      : data_(data), bytes_(bytes), held_(std::move(held)) {
    *held_ += bytes_;
  }
  ~GpuAllocation() override { *held_ -= bytes_; }

  Buffer buffer() const override { return {data_.get(), 0}; }

 private:
  Owned<void*, cudaFree> data_;  // Freeing waits for the work that may still use it.
  int64_t bytes_;
  std::shared_ptr<std::atomic<int64_t>> held_;
};

class PinnedMirror final : public HostMirror {
 public:
  PinnedMirror(const GpuStream& stream, int64_t bytes)
      : stream_(stream), memory_(stream.gpu(), bytes), copied_(stream.gpu()) {}

  std::span<std::byte> bytes() override { return memory_.bytes(); }

  void Fetch(Buffer from, std::span<std::byte> to) override {
    stream_.Copy(to.data(), AddressOf(from), to.size(), cudaMemcpyDeviceToHost);
    copied_.Mark(stream_);
  }
  void Deliver(std::span<const std::byte> from, Buffer to) override {
    stream_.Copy(AddressOf(to), from.data(), from.size(), cudaMemcpyHostToDevice);
    copied_.Mark(stream_);
  }
  void Await() override { copied_.Await(); }

 private:
  const GpuStream& stream_;
  PinnedMemory memory_;
  Event copied_;
};

}  // namespace

std::unique_ptr<Allocation> Allocator::Allocate(int64_t bytes) {
  UseGpu(gpu_);
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, std::max<int64_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());  // Clears it.
    const DeviceMemory now = memory();
    throw BadInput(
        "out of memory on cuda:", gpu_, ": ", BytesText(bytes), " more is needed beside the ",
        BytesText(*held_), " in use, but only ", BytesText(now.free_bytes), " of ",
        BytesText(now.total_bytes),
        " is free. Set a smaller train.micro_batch, or stop other processes that use it");
  }
  Check(status, "allocate memory");
  auto allocation = std::make_unique<GpuAllocation>(data, bytes, held_);
  peak_ = std::max(peak_, held_->load());
  return allocation;
}

DeviceMemory Allocator::memory() const {
  UseGpu(gpu_);
  size_t free = 0;
  size_t total = 0;
  Check(cudaMemGetInfo(&free, &total), "measure its free memory");
  return {static_cast<int64_t>(total), static_cast<int64_t>(free), peak_};
}

PinnedMemory::PinnedMemory(int gpu, int64_t bytes) : size_(bytes) {
  UseGpu(gpu);
  void* data = nullptr;
  Check(cudaMallocHost(&data, std::max<int64_t>(bytes, 1)),
        absl::StrCat("lock ", BytesText(bytes), " of host memory"));
  data_.reset(data);
}

std::unique_ptr<HostMirror> MakePinnedMirror(const GpuStream& stream, int64_t bytes) {
  return std::make_unique<PinnedMirror>(stream, bytes);
}

}  // namespace lockstep::cuda
