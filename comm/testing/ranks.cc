#include "comm/testing/ranks.h"

#include <exception>
#include <thread>
#include <vector>

#include "kernels/base/error.h"

namespace lockstep {

void MemoryStore::Set(const std::string& key, const std::string& value) {
  const std::lock_guard lock(mutex_);
  values_[key] = value;
  changed_.notify_all();
}

std::string MemoryStore::Get(const std::string& key) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return aborted_ || values_.contains(key); });
  if (!values_.contains(key)) throw Error(ErrorKind::kAborted, "the store was aborted");
  return values_[key];
}

void MemoryStore::Abort() {
  const std::lock_guard lock(mutex_);
  aborted_ = true;
  changed_.notify_all();
}

std::string WhyNoGloo() {
  try {
    CheckTransport("gloo");
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void RunOnRanks(int size, const std::function<void(Communicator&)>& body,
                std::chrono::milliseconds deadline) {
  RunOnDevices(
      "shm", size, [](int) { return nullptr; },
      [&](Communicator& communicator, Device*) { body(communicator); }, deadline);
}

void RunWithStore(int size, const std::function<void(int rank, Store&)>& body) {
  MemoryStore store;
  std::once_flag failed;
  std::exception_ptr earliest;
  const auto run = [&](int rank) {
    try {
      body(rank, store);
    } catch (...) {
      std::call_once(failed, [&] { earliest = std::current_exception(); });
      store.Abort();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) threads.emplace_back(run, rank);
  threads.clear();
  if (earliest) std::rethrow_exception(earliest);
}

void RunOnDevices(std::string_view transport, int size, const DeviceOpener& open,
                  const std::function<void(Communicator&, Device*)>& body,
                  std::chrono::milliseconds deadline) {
  MemoryStore store;
  std::once_flag failed;
  std::exception_ptr earliest;
  const auto run = [&](int rank) {
    std::unique_ptr<Device> device;
    std::unique_ptr<Communicator> communicator;  // Outlives the handler, so the cause comes first.
    try {
      device = open(rank);
      communicator = Connect(transport, {.rank = rank, .size = size, .deadline = deadline}, store,
                             device.get());
      body(*communicator, device.get());
    } catch (...) {
      std::call_once(failed, [&] { earliest = std::current_exception(); });
      store.Abort();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) threads.emplace_back(run, rank);
  threads.clear();
  if (earliest) std::rethrow_exception(earliest);
}

}  // namespace lockstep
