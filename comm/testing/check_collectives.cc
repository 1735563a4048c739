#include "comm/testing/check_collectives.h"

#include <optional>
#include <vector>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

using collective::Transfer;

class CollectiveChecker {
 public:
  CollectiveChecker(Communicator& communicator, Device& device)
      : communicator_(communicator),
        device_(device),
        rank_(communicator.rank()),
        size_(communicator.size()),
        memory_(device.Allocate(2 * kLongest * size_ * SizeOf(DType::kF64))),
        data_(memory_->buffer()) {}

  void Run() {
    for (const DType dtype : {DType::kBool, DType::kU8, DType::kI32, DType::kI64, DType::kBf16,
                              DType::kF64, DType::kF32}) {
      dtype_ = dtype;
      CheckAll(std::vector<int64_t>(size_, 5));
      std::vector<int64_t> uneven(size_);
      for (int rank = 0; rank < size_; ++rank) uneven[rank] = rank == 1 ? 0 : 33 + 7 * rank;
      CheckAll(uneven);
    }
    CheckAll(std::vector<int64_t>(size_, 0));
    std::vector<int64_t> long_and_short(size_, 3);
    long_and_short.back() = kLongest;
    CheckAll(long_and_short);
    if (communicator_.recordable()) CheckRecording();
  }

 private:
  static constexpr int64_t kLongest = 300'001;  // More than any transport sends at once.

  // Sums of these are exact in every type, in any order.
  double ValueOf(int rank, int64_t index) const {
    const int64_t most = dtype_ == DType::kBool ? 1 : 255 / size_;
    return static_cast<double>((index * 7 + index / 251 + rank * 3 + round_) % (most + 1));
  }
  double SumOf(int64_t index) const {
    double sum = 0;
    for (int rank = 0; rank < size_; ++rank) sum += ValueOf(rank, index);
    return RoundTo(dtype_, sum);
  }

  // Fills `count` elements, calls `run`, and compares those for which `expected` gives a value.
  template <typename Expected>
  void Check(const char* name, int64_t count, const std::function<void()>& run, Expected expected) {
    ++round_;
    std::vector<std::byte> bytes(count * SizeOf(dtype_));
    for (int64_t i = 0; i < count; ++i) StoreElement(dtype_, bytes.data(), i, ValueOf(rank_, i));
    communicator_.Supervise([&] {
      device_.Write(data_, bytes);
      run();
      device_.Read(data_, bytes);
    });
    for (int64_t i = 0; i < count; ++i) {
      const std::optional<double> wanted = expected(i);
      const double actual = LoadElement(dtype_, bytes.data(), i);
      if (!wanted || actual == *wanted) continue;
      throw Failure(name, " of ", count, " ", NameOf(dtype_), " gave rank ", rank_, " ", actual,
                    " at ", i, ", not ", *wanted);
    }
  }

  std::function<void()> Doing(const collective::Any& collective) {
    return [this, collective] {
      communicator_.Wait(communicator_.Start(collective, dtype_, device_.stream()),
                         device_.stream());
    };
  }

  void CheckAll(const std::vector<int64_t>& counts) {
    const collective::Parts parts = {data_, counts};
    const int64_t total = parts.total();
    const auto owner = [&](int64_t index) {
      int rank = 0;
      while (index >= counts[rank]) index -= counts[rank++];
      return rank;
    };
    Check("allreduce", total, Doing(collective::AllReduce{data_, total}),
          [&](int64_t i) { return SumOf(i); });
    Check("reduce-scatter", total, Doing(collective::ReduceScatter{parts}),
          [&](int64_t i) { return owner(i) == rank_ ? std::optional(SumOf(i)) : std::nullopt; });
    Check("allgather", total, Doing(collective::AllGather{parts}),
          [&](int64_t i) { return ValueOf(owner(i), i); });
    Check("broadcast", total, Doing(collective::Broadcast{data_, total, size_ - 1}),
          [&](int64_t i) { return ValueOf(size_ - 1, i); });

    // Each rank gets its own part of every rank's elements, and keeps them after its own.
    const int64_t own = counts[rank_];
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (int peer = 0; peer < size_; ++peer) {
      sends.push_back({peer, data_ + parts.first_of(peer) * SizeOf(dtype_), counts[peer]});
      receives.push_back({peer, data_ + (total + peer * own) * SizeOf(dtype_), own});
    }
    Check("all-to-all", total + size_ * own, Doing(collective::Exchange{sends, receives}),
          [&](int64_t i) {
            if (i < total) return ValueOf(rank_, i);
            return ValueOf(static_cast<int>((i - total) / own),
                           parts.first_of(rank_) + (i - total) % own);
          });

    // Only the first rank and the last take part.
    const std::vector<Transfer> message = {{rank_ == 0 ? size_ - 1 : 0, data_, total}};
    collective::Exchange pair;
    if (size_ > 1 && rank_ == 0) pair.sends = message;
    if (size_ > 1 && rank_ == size_ - 1) pair.receives = message;
    Check("send", total, Doing(pair),
          [&](int64_t i) { return ValueOf(pair.receives.empty() ? rank_ : 0, i); });
  }

  void CheckRecording() {
    constexpr int64_t kCount = 1000;
    const std::function<void()> replay =
        device_.Record(Doing(collective::AllReduce{data_, kCount}));
    for (int run = 0; run < 3; ++run)
      Check("a recorded allreduce", kCount, std::cref(replay), [&](int64_t i) { return SumOf(i); });
  }

  Communicator& communicator_;
  Device& device_;
  int rank_;
  int size_;
  std::unique_ptr<Allocation> memory_;
  Buffer data_;
  DType dtype_ = DType::kF32;
  int64_t round_ = 0;  // So that no check passes on what the last one left.
};

}  // namespace

void CheckCollectives(Communicator& communicator, Device& device) {
  CollectiveChecker(communicator, device).Run();
}

}  // namespace lockstep
