#include "kernels/cuda/runtime/uploader.h"

#include <algorithm>
#include <bit>

#include "kernels/base/rounding.h"

namespace lockstep::cuda {
namespace {

constexpr size_t kSegments = 4;
constexpr int64_t kLeastSegmentBytes = int64_t{1} << 20;
constexpr size_t kMostPieceBytes = size_t{200} << 20;
// Up to this, a copy costs less than joining two streams.
constexpr int64_t kSmallBytes = int64_t{16} << 10;

}  // namespace

Uploader::Uploader(GpuStream& compute, Allocator& allocator)
    : compute_(compute), allocator_(allocator), copy_(compute.gpu()), arrived_(compute.gpu()) {}

void Uploader::Write(Buffer to, std::span<const std::byte> from) {
  for (size_t done = 0; done < from.size(); done += kMostPieceBytes) {
    WritePiece(to + static_cast<int64_t>(done),
               from.subspan(done, std::min(kMostPieceBytes, from.size() - done)));
  }
}

void Uploader::WritePiece(Buffer to, std::span<const std::byte> from) {
  const int64_t bytes = std::ssize(from);
  MakeRoom(bytes);
  const Segment& segment = ring_[current_];
  std::byte* pinned = segment.host.bytes().data() + used_;
  void* twin = AddressOf(segment.twin->buffer() + used_);
  used_ += RoundUp(bytes, kBufferAlignment);
  std::copy(from.begin(), from.end(), pinned);
  if (bytes <= kSmallBytes)
    return compute_.Copy(AddressOf(to), pinned, bytes, cudaMemcpyHostToDevice);
  copy_.Copy(twin, pinned, bytes, cudaMemcpyHostToDevice);
  arrived_.Mark(copy_);
  arrived_.Hold(compute_);
  compute_.Copy(AddressOf(to), twin, bytes, cudaMemcpyDeviceToDevice);
}

void Uploader::MakeRoom(int64_t bytes) {
  if (bytes > segment_bytes_) {
    compute_.Synchronize();
    ring_.clear();
    segment_bytes_ = 0;
    // With room to spare, so that a step's scalars fit beside its batch.
    const auto size = std::max(kLeastSegmentBytes,
                               static_cast<int64_t>(std::bit_ceil<uint64_t>(bytes + bytes / 4)));
    while (ring_.size() < kSegments) {
      ring_.push_back(
          {PinnedMemory(compute_.gpu(), size), allocator_.Allocate(size), Event(compute_.gpu())});
    }
    segment_bytes_ = size;
    used_ = 0;
  } else if (used_ + bytes > segment_bytes_) {
    ring_[current_].consumed.Mark(compute_);
    current_ = (current_ + 1) % kSegments;
    ring_[current_].consumed.Await();
    used_ = 0;
  }
}

}  // namespace lockstep::cuda
