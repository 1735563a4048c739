#include "comm/nccl/session.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "kernels/cuda/runtime/stream.h"

namespace lockstep {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kWatchInterval(20);
// Every rank is known to be alive when these two begin.
constexpr milliseconds kJoinPatience = std::chrono::minutes(5);
constexpr milliseconds kLeavePatience = std::chrono::seconds(10);

// A late rank is awaited in the store, where the wait can be aborted.
ncclUniqueId MeetInStore(const GroupOptions& options, Store& store) {
  const auto key = [&](int rank) { return absl::StrCat(options.key_prefix, "/nccl/", rank); };
  ncclUniqueId id{};
  if (options.rank == 0) {
    for (int rank = 1; rank < options.size; ++rank) store.Get(key(rank));
    if (const ncclResult_t result = ncclGetUniqueId(&id); result != ncclSuccess) {
      throw Failure("NCCL cannot listen for the other workers: ", ncclGetErrorString(result), ". ",
                    ncclGetLastError(nullptr));
    }
    store.Set(key(0), {id.internal, sizeof(id.internal)});
    return id;
  }
  store.Set(key(options.rank), "here");
  const std::string published = store.Get(key(0));
  if (published.size() != sizeof(id.internal)) throw Failure("worker 0 runs another kind of NCCL");
  std::memcpy(id.internal, published.data(), sizeof(id.internal));
  return id;
}

// Both calls wait for the other ranks of this host, and a frozen one never answers. So they run on
// a thread that needs nothing but the communicator, and can be left behind.
std::future<void> StartRelease(ncclComm_t comm, int gpu, ncclResult_t (*release)(ncclComm_t)) {
  std::packaged_task<void()> task([=] {
    if (const cudaError_t status = cudaSetDevice(gpu); status != cudaSuccess)
      cuda::WarnOfFailedRelease(status);
    const ncclResult_t result = release(comm);
    if (result != ncclSuccess && result != ncclInProgress) cuda::WarnOfFailedRelease(result);
  });
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  return done;
}

}  // namespace

NcclSession::NcclSession(const GroupOptions& options, Store& store, int gpu)
    : rank_(options.rank), gpu_(gpu), patience_(options.deadline), watchdog_([this] { Watch(); }) {
  try {
    cuda::UseGpu(gpu);
    Join(options, store);
  } catch (...) {
    Fail(Error(ErrorKind::kAborted, "the group was never joined"));
    AwaitRelease();
    throw;
  }
}

NcclSession::~NcclSession() {
  Leave();
  Fail(Error(ErrorKind::kAborted, "the group was left"));
  AwaitRelease();
}

void NcclSession::AwaitRelease() {
  watchdog_.join();
  if (released_.valid() &&
      released_.wait_for(std::min(patience_, kLeavePatience)) == std::future_status::timeout) {
    std::fprintf(stderr, "warning: NCCL still waits for a peer, and is left behind\n");
  }
}

void NcclSession::Join(const GroupOptions& options, Store& store) {
  const ncclUniqueId id = MeetInStore(options, store);
  const std::stop_callback give_up(
      options.stop, [this] { Fail(Error(ErrorKind::kAborted, "joining the group was given up")); });
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;  // Only then can it be aborted safely.
  std::unique_lock lock(mutex_);
  if (!error_) Note(ncclCommInitRankConfig(&comm_, options.size, id, rank_, &config));
  Settle(lock, Clock::now() + std::min(patience_, kJoinPatience));
  if (error_) throw Error(*error_);
}

// An abort could drop the end of this rank's last message.
void NcclSession::Leave() {
  std::unique_lock lock(mutex_);
  if (error_) return;
  Note(ncclCommFinalize(comm_));
  Settle(lock, Clock::now() + kLeavePatience);
  if (!error_) released_ = StartRelease(std::exchange(comm_, nullptr), gpu_, ncclCommDestroy);
}

void NcclSession::Note(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress || error_) return;
  error_ = Failure("NCCL failed on worker ", rank_, ": ", ncclGetErrorString(result), ". ",
                   ncclGetLastError(nullptr));
  changed_.notify_all();
}

bool NcclSession::IsBusy() {
  if (error_ || comm_ == nullptr) return false;
  ncclResult_t state = ncclSuccess;
  Note(ncclCommGetAsyncError(comm_, &state));
  Note(state);
  return state == ncclInProgress;
}

void NcclSession::Settle(std::unique_lock<std::mutex>& lock, Clock::time_point deadline) {
  while (IsBusy()) {
    if (Clock::now() >= deadline) {
      error_ = Failure("worker ", rank_, " got no answer over NCCL before the deadline");
      changed_.notify_all();
    }
    changed_.wait_for(lock, std::chrono::microseconds(50));
  }
}

void NcclSession::Enqueue(const std::function<ncclResult_t(ncclComm_t)>& calls) {
  std::unique_lock lock(mutex_);
  if (error_) throw Error(*error_);
  Note(ncclGroupStart());
  Note(calls(comm_));
  Note(ncclGroupEnd());
  Settle(lock, Clock::now() + patience_);
  if (error_) throw Error(*error_);
}

void NcclSession::Supervise(const std::function<void()>& block) {
  const auto set_deadline = [this](std::optional<Clock::time_point> deadline) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(deadline_, deadline);
  };
  const std::optional<Clock::time_point> outer = set_deadline(Clock::now() + patience_);
  try {
    block();
  } catch (...) {
    set_deadline(outer);
    ThrowIfFailed();  // That is the cause.
    throw;
  }
  set_deadline(outer);
  ThrowIfFailed();
}

void NcclSession::Fail(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (!error_) error_ = error;
  changed_.notify_all();
}

void NcclSession::ThrowIfFailed() {
  const std::scoped_lock lock(mutex_);
  IsBusy();  // A kernel may have given up since the watchdog last looked.
  if (error_) throw Error(*error_);
}

void NcclSession::Watch() {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, kWatchInterval, [this] { return error_.has_value(); })) {
    IsBusy();
    if (error_ || !deadline_ || Clock::now() < *deadline_) continue;
    error_ = Failure("worker ", rank_, " got no answer before the collective's deadline");
  }
  // This stops the kernels at once, but returns only when the graphs that hold them are gone.
  if (comm_ != nullptr)
    released_ = StartRelease(std::exchange(comm_, nullptr), gpu_, ncclCommAbort);
}

}  // namespace lockstep
