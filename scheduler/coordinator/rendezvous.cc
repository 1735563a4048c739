#include "scheduler/coordinator/rendezvous.h"

#include <utility>

namespace lockstep {

void Rendezvous::Set(const proto::StoreEntry& entry) {
  auto answer = std::make_shared<proto::Command>();
  answer->set_generation(generation_);
  *answer->mutable_store_value() = entry;
  Entry& stored = entries_[entry.key()];
  stored.answer = answer;
  for (const ConnectionId asker : std::exchange(stored.waiting, {})) outbox_.Send(asker, answer);
}

void Rendezvous::Get(ConnectionId asker, const std::string& key) {
  Entry& stored = entries_[key];
  if (stored.answer) {
    outbox_.Send(asker, stored.answer);
  } else {
    stored.waiting.push_back(asker);
  }
}

}  // namespace lockstep
