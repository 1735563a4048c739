#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scheduler/rpc/channel.h"

namespace lockstep {

// The coordinator's side of one generation's key-value store.
class Rendezvous {
 public:
  Rendezvous(int64_t generation, Outbox& outbox) : generation_(generation), outbox_(outbox) {}

  void Set(const proto::StoreEntry& entry);
  // Answers now, or when the key is set.
  void Get(ConnectionId asker, const std::string& key);

 private:
  struct Entry {
    std::shared_ptr<const proto::Command> answer;
    std::vector<ConnectionId> waiting;
  };

  int64_t generation_;
  Outbox& outbox_;
  std::map<std::string, Entry> entries_;
};

}  // namespace lockstep
