#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "comm/transports.h"
#include "kernels/device.h"

namespace lockstep {

// A store for ranks that are threads of one process.
class MemoryStore final : public Store {
 public:
  void Set(const std::string& key, const std::string& value) override;
  std::string Get(const std::string& key) override;

  // Makes every Get of a missing key throw kAborted, now and later.
  void Abort();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
  bool aborted_ = false;
};

// Why this build has no Gloo, or "" if it has. A test skips itself with it.
std::string WhyNoGloo();

// Runs `body` on `size` threads, each a rank of one group in shared memory. A rank leaves the group
// when its body ends, so that its peers fail instead of hanging. Rethrows the earliest exception.
void RunOnRanks(int size, const std::function<void(Communicator&)>& body,
                std::chrono::milliseconds deadline = std::chrono::minutes(2));

// The same for ranks that connect by themselves, through the store.
void RunWithStore(int size, const std::function<void(int rank, Store&)>& body);

// The same over any transport. Each rank first opens its device, and may have none.
using DeviceOpener = std::function<std::unique_ptr<Device>(int rank)>;
void RunOnDevices(std::string_view transport, int size, const DeviceOpener& open,
                  const std::function<void(Communicator&, Device*)>& body,
                  std::chrono::milliseconds deadline = std::chrono::minutes(2));

}  // namespace lockstep
