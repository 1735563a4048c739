#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>

#include "comm/store.h"
#include "scheduler/worker/uplink.h"

namespace lockstep {

// The coordinator's key-value store, reached over the control channel.
class RemoteStore final : public Store {
 public:
  explicit RemoteStore(Uplink& uplink) : uplink_(uplink) {}

  void Set(const std::string& key, const std::string& value) override;
  std::string Get(const std::string& key) override;

  // Hands over the coordinator's answer to a Get.
  void Deliver(const proto::StoreEntry& entry);
  // Makes every Get that would wait, now or later, throw kAborted.
  void Abort();

 private:
  Uplink& uplink_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> answers_;
  bool aborted_ = false;
};

}  // namespace lockstep
