#include "engine/data/in_parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/base/os/cpus.h"

namespace lockstep {

void ForEachInParallel(int64_t count, const std::function<void(int64_t)>& work) {
  constexpr int kMostThreads = 32;
  static const int kThreads = std::min(UsableCpus(), kMostThreads);
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  int64_t first_failed = count;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    for (int64_t number = next++; number < count; number = next++) {
      try {
        work(number);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (number < first_failed) failure = std::current_exception();
        first_failed = std::min(first_failed, number);
      }
    }
  };
  {
    std::vector<std::jthread> helpers(std::clamp<int64_t>(count, 1, kThreads) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(take_turns);
    take_turns();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace lockstep
