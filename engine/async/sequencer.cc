#include "engine/async/sequencer.h"

#include <algorithm>
#include <utility>

#include "kernels/base/rounding.h"

namespace lockstep {

Sequencer::Sequencer(int replicas, int64_t most_staleness, int64_t first_step, int64_t last_step)
    : most_staleness_(most_staleness),
      applied_((first_step - 1) * replicas),
      promised_(applied_),
      last_(last_step * replicas) {
  for (int replica = 0; replica < replicas; ++replica) {
    work_.push_back({.promised = Promise()});
    idle_.push_back(replica);
  }
}

void Sequencer::EndEarly() {
  const int64_t replicas = std::ssize(work_);
  last_ = RoundUp(promised_, replicas);
}

int64_t Sequencer::Promise() { return promised_ < last_ ? ++promised_ : 0; }

// Whether the turns under way could all keep to the bound after that update, oldest first.
bool Sequencer::CanFinish(int64_t applied, int without) const {
  std::vector<int64_t> reads;
  for (int replica = 0; replica < std::ssize(work_); ++replica) {
    if (work_[replica].has_turn && replica != without) reads.push_back(work_[replica].read_after);
  }
  std::ranges::sort(reads);
  for (const int64_t read : reads) {
    if (applied++ - read > most_staleness_) return false;
  }
  return true;
}

// At the block's end it takes over another's promise, rather than wait for a slow one to keep it.
int64_t Sequencer::TakeShareFor(int replica) {
  if (work_[replica].promised != 0) return std::exchange(work_[replica].promised, Promise());
  Work& other = *std::ranges::min_element(
      work_, {}, [](const Work& work) { return work.promised == 0 ? INT64_MAX : work.promised; });
  return std::exchange(other.promised, 0);
}

Sequencer::Decisions Sequencer::Decide() {
  Decisions decisions;
  const auto can_apply = [this](int replica) { return CanFinish(applied_ + 1, replica); };
  for (auto next = std::ranges::find_if(arrived_, can_apply); next != arrived_.end();
       next = std::ranges::find_if(arrived_, can_apply)) {
    Work& work = work_[*next];
    work.has_turn = false;
    decisions.updates.push_back({*next, applied_ + 1, applied_ - work.read_after});
    ++applied_;
    idle_.push_back(*next);
    arrived_.erase(next);
  }
  // A new turn may have to be applied last, after all that are under way.
  while (!idle_.empty() && std::ssize(work_) - std::ssize(idle_) <= most_staleness_) {
    const int replica = idle_.front();
    const int64_t share = TakeShareFor(replica);
    if (share == 0) break;
    idle_.pop_front();
    work_[replica].has_turn = true;
    work_[replica].read_after = applied_;
    decisions.turns.push_back({replica, share, work_[replica].promised});
  }
  return decisions;
}

}  // namespace lockstep
