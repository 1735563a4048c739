#include "comm/gloo/all_reduce.h"

#include <algorithm>
#include <cstdint>
#include <functional>

namespace lockstep {
namespace {

// The longest message. It bounds the inbox, and is summed while it is still in cache.
constexpr size_t kMessageBytes = size_t{1} << 20;
// Up to this many bytes sent, a second round costs more than sending everything to everyone.
constexpr size_t kOneRoundBytes = size_t{64} << 10;
// Parts start on multiples of this, which every element's size divides.
constexpr size_t kPartAlignment = 64;

template <typename T, typename Add = std::plus<T>>
void AddArrays(const std::byte* left, const std::byte* right, std::span<std::byte> sum) {
  const T* a = reinterpret_cast<const T*>(left);
  const T* b = reinterpret_cast<const T*>(right);
  T* out = reinterpret_cast<T*>(sum.data());
  const size_t count = sum.size() / sizeof(T);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) out[i] = Add()(a[i], b[i]);
}

// `sum` may be either operand. Integers are added as unsigned, so that they wrap.
void AddArrays(DType dtype, const std::byte* left, const std::byte* right,
               std::span<std::byte> sum) {
  switch (dtype) {
    case DType::kF32:
      return AddArrays<float>(left, right, sum);
    case DType::kF64:
      return AddArrays<double>(left, right, sum);
    case DType::kI32:
      return AddArrays<uint32_t>(left, right, sum);
    case DType::kI64:
      return AddArrays<uint64_t>(left, right, sum);
    case DType::kU8:
      return AddArrays<uint8_t>(left, right, sum);
    case DType::kBool:
      return AddArrays<uint8_t, std::bit_or<uint8_t>>(left, right, sum);
  }
}

}  // namespace

DirectAllReduce::DirectAllReduce(GlooMesh& mesh) : mesh_(mesh), terms_(mesh.size()) {}

void DirectAllReduce::Run(std::span<std::byte> data, DType dtype,
                          GlooMesh::Clock::time_point deadline) {
  if (mesh_.size() == 1) return;
  const size_t segment = kMessageBytes * (mesh_.size() == 2 ? 1 : mesh_.size());
  for (size_t begin = 0; begin < data.size(); begin += segment) {
    RunSegment(data.subspan(begin, std::min(segment, data.size() - begin)), dtype, deadline);
  }
}

std::span<std::byte> DirectAllReduce::PartOf(std::span<std::byte> segment, int rank,
                                             bool whole) const {
  if (whole) return segment;
  const size_t blocks = (segment.size() + kPartAlignment - 1) / kPartAlignment;
  const auto bound = [&](size_t index) {
    return std::min(segment.size(), blocks * index / mesh_.size() * kPartAlignment);
  };
  return segment.subspan(bound(rank), bound(rank + 1) - bound(rank));
}

void DirectAllReduce::RunSegment(std::span<std::byte> segment, DType dtype,
                                 GlooMesh::Clock::time_point deadline) {
  const int size = mesh_.size();
  const int rank = mesh_.rank();
  // Two ranks send no more bytes in one round than in two.
  const bool whole = size == 2 || segment.size() * (size - 1) <= kOneRoundBytes;
  const std::span<std::byte> mine = PartOf(segment, rank, whole);
  inbox_.resize(std::max(inbox_.size(), mine.size() * (size - 1)));

  // Each rank starts with the next one, so that they do not all send to the same one first.
  terms_[rank] = mine.data();
  for (int step = 1; step < size; ++step) {
    const int peer = (rank + step) % size;
    terms_[peer] = inbox_.data() + (step - 1) * mine.size();
    mesh_.Receive(peer, {terms_[peer], mine.size()});
    mesh_.Send(peer, PartOf(segment, peer, whole));
  }
  mesh_.Finish(deadline);

  for (int term = 1; term < size; ++term) {
    std::byte* sum = term == size - 1 ? mine.data() : terms_[0];
    AddArrays(dtype, terms_[0], terms_[term], {sum, mine.size()});
  }
  if (whole) return;

  for (int step = 1; step < size; ++step) {
    const int peer = (rank + step) % size;
    mesh_.Receive(peer, PartOf(segment, peer, whole));
    mesh_.Send(peer, mine);
  }
  mesh_.Finish(deadline);
}

}  // namespace lockstep
