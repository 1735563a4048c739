#include "scheduler/worker/remote_store.h"

#include <utility>

#include "kernels/base/error.h"

namespace lockstep {

void RemoteStore::Set(const std::string& key, const std::string& value) {
  proto::Report report;
  report.mutable_store_set()->set_key(key);
  report.mutable_store_set()->set_value(value);
  uplink_.Send(std::move(report));
}

std::string RemoteStore::Get(const std::string& key) {
  std::unique_lock lock(mutex_);
  if (!answers_.contains(key)) {
    proto::Report report;
    report.set_store_get(key);
    uplink_.Send(std::move(report));
    changed_.wait(lock, [&] { return aborted_ || answers_.contains(key); });
    if (aborted_) throw Error(ErrorKind::kAborted, "the wait for a peer was aborted");
  }
  return answers_.at(key);
}

void RemoteStore::Deliver(const proto::StoreEntry& entry) {
  const std::scoped_lock lock(mutex_);
  answers_[entry.key()] = entry.value();
  changed_.notify_all();
}

void RemoteStore::Abort() {
  const std::scoped_lock lock(mutex_);
  aborted_ = true;
  changed_.notify_all();
}

}  // namespace lockstep
