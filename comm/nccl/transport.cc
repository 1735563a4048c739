#include "comm/nccl/transport.h"

#include <algorithm>
#include <array>
#include <vector>

#include "comm/nccl/session.h"
#include "kernels/cuda/runtime/stream.h"

namespace lockstep {
namespace {

// One collective as NCCL's calls, inside a group.
class NcclCalls {
 public:
  NcclCalls(ncclComm_t comm, int rank, DType dtype, cudaStream_t stream)
      : comm_(comm), rank_(rank), dtype_(dtype), stream_(stream) {}

  ncclResult_t result() const { return result_; }

  void operator()(const collective::AllReduce& sum) {
    if (sum.count > 0)
      Note(ncclAllReduce(At(sum.data), At(sum.data), sum.count, type(), op(), comm_, stream_));
  }

  // NCCL's own takes only equal parts. Unequal ones are a collective for each.
  void operator()(const collective::ReduceScatter& parts) {
    if (AreEqual(parts)) {
      return Note(ncclReduceScatter(At(parts.data), PartOf(parts, rank_), parts.counts[0], type(),
                                    op(), comm_, stream_));
    }
    for (int root = 0; root < std::ssize(parts.counts); ++root) {
      if (parts.counts[root] == 0) continue;
      Note(ncclReduce(PartOf(parts, root), PartOf(parts, root), parts.counts[root], type(), op(),
                      root, comm_, stream_));
    }
  }

  void operator()(const collective::AllGather& parts) {
    if (AreEqual(parts)) {
      return Note(ncclAllGather(PartOf(parts, rank_), At(parts.data), parts.counts[0], type(),
                                comm_, stream_));
    }
    for (int root = 0; root < std::ssize(parts.counts); ++root) {
      (*this)(collective::Broadcast{{PartOf(parts, root)}, parts.counts[root], root});
    }
  }

  void operator()(const collective::Broadcast& broadcast) {
    const auto& [data, count, root] = broadcast;
    if (count > 0) Note(ncclBroadcast(At(data), At(data), count, type(), root, comm_, stream_));
  }

  void operator()(const collective::Exchange& exchange) {
    for (const auto& [peer, data, count] : exchange.sends) {
      if (count > 0) Note(ncclSend(At(data), count, type(), peer, comm_, stream_));
    }
    for (const auto& [peer, data, count] : exchange.receives) {
      if (count > 0) Note(ncclRecv(At(data), count, type(), peer, comm_, stream_));
    }
  }

 private:
  static void* At(Buffer data) { return cuda::AddressOf(data); }
  static bool AreEqual(const collective::Parts& parts) {
    return parts.counts[0] > 0 &&
           std::equal(parts.counts.begin() + 1, parts.counts.end(), parts.counts.begin());
  }
  void* PartOf(const collective::Parts& parts, int rank) const {
    return At(parts.data + parts.first_of(rank) * SizeOf(dtype_));
  }

  ncclDataType_t type() const {
    constexpr std::array kTypes = {ncclUint8,    ncclUint8,   ncclInt32,  ncclInt64,
                                   ncclBfloat16, ncclFloat32, ncclFloat64};
    static_assert(kTypes.size() == static_cast<size_t>(DType::kF64) + 1);
    return kTypes.at(static_cast<size_t>(dtype_));
  }
  ncclRedOp_t op() const { return dtype_ == DType::kBool ? ncclMax : ncclSum; }

  void Note(ncclResult_t result) {
    if (result_ == ncclSuccess && result != ncclInProgress) result_ = result;
  }

  ncclComm_t comm_;
  int rank_;
  DType dtype_;
  cudaStream_t stream_;
  ncclResult_t result_ = ncclSuccess;
};

// Collectives run on a stream of their own, which events join to the compute stream. Its priority
// is high, so that they are not held up behind the kernels that they should overlap.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const GroupOptions& options, Store& store, int gpu)
      : rank_(options.rank),
        size_(options.size),
        stream_(gpu, cuda::GpuStream::Priority::kHigh),
        ready_(gpu),
        session_(options, store, gpu) {
    for (int i = 0; i < kEvents; ++i) done_.emplace_back(gpu);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool recordable() const override { return true; }

  Ticket Start(const collective::Any& collective, DType dtype, Stream& stream) override {
    ready_.Mark(cuda::GpuStream::Of(stream));
    ready_.Hold(stream_);
    session_.Enqueue([&, queue = stream_.Use()](ncclComm_t comm) {
      NcclCalls calls(comm, rank_, dtype, queue);
      std::visit(calls, collective);
      return calls.result();
    });
    done_[started_ % kEvents].Mark(stream_);
    return started_++;
  }

  // If a later collective has taken the event over, waiting for that one does no harm.
  void Wait(Ticket ticket, Stream& stream) override {
    session_.ThrowIfFailed();
    done_[ticket % kEvents].Hold(cuda::GpuStream::Of(stream));
  }

  void Supervise(const std::function<void()>& block) override { session_.Supervise(block); }
  void Abort() override { session_.Fail(Error(ErrorKind::kAborted, "the collective was aborted")); }

 private:
  static constexpr int kEvents = 256;

  int rank_;
  int size_;
  cuda::GpuStream stream_;
  cuda::Event ready_;
  std::vector<cuda::Event> done_;
  Ticket started_ = 0;
  NcclSession session_;  // Last, so that it ends before the stream.
};

}  // namespace

std::unique_ptr<Communicator> ConnectNccl(const GroupOptions& options, Store& store,
                                          Device& device) {
  return std::make_unique<NcclCommunicator>(options, store,
                                            cuda::GpuStream::Of(device.stream()).gpu());
}

std::string NcclVersion() {
  int version = 0;
  if (ncclGetVersion(&version) != ncclSuccess) return "unknown";
  return absl::StrCat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

}  // namespace lockstep
