#include "comm/abandonable.h"

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

Error Abandoned() { return {ErrorKind::kAborted, "joining the group was given up"}; }

// All that the thread shares with its caller.
class Attempt final : public Store {
 public:
  Attempt(Store& store, std::function<void(const std::string&)> warn)
      : store_(&store), warn_(std::move(warn)) {}

  void Set(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(lent_mutex_);
    Lent().Set(key, value);
  }
  std::string Get(const std::string& key) override {
    const std::scoped_lock lock(lent_mutex_);
    return Lent().Get(key);
  }
  void Warn(const std::string& warning) {
    const std::scoped_lock lock(lent_mutex_);
    if (store_ != nullptr && warn_) warn_(warning);
  }

  void Finish(std::unique_ptr<Communicator> result, std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    result_ = std::move(result);
    failure_ = std::move(failure);
    finished_.notify_one();
  }

  std::unique_ptr<Communicator> Await(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, stop, [this] { return result_ || failure_; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (result_) return std::move(result_);
    lock.unlock();
    const std::scoped_lock lent(lent_mutex_);
    store_ = nullptr;
    throw Abandoned();
  }

 private:
  Store& Lent() const { return store_ != nullptr ? *store_ : throw Abandoned(); }

  std::mutex lent_mutex_;
  Store* store_;
  std::function<void(const std::string&)> warn_;

  std::mutex mutex_;
  std::condition_variable_any finished_;
  std::unique_ptr<Communicator> result_;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<Communicator> ConnectUnlessStopped(
    std::unique_ptr<Communicator> (*connect)(const GroupOptions&, Store&),
    const GroupOptions& options, Store& store) {
  if (!options.stop.stop_possible()) return connect(options, store);
  const auto attempt = std::make_shared<Attempt>(store, options.warn);
  std::thread([attempt, connect, own = options]() mutable {
    own.warn = [&](const std::string& warning) { attempt->Warn(warning); };
    std::unique_ptr<Communicator> result;
    std::exception_ptr failure;
    try {
      result = connect(own, *attempt);
    } catch (...) {
      failure = std::current_exception();
    }
    attempt->Finish(std::move(result), std::move(failure));
  }).detach();
  return attempt->Await(options.stop);
}

}  // namespace lockstep
