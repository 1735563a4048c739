#include "kernels/mps/runtime/queue.h"

#include <algorithm>
#include <utility>

#include "kernels/base/error.h"

namespace lockstep::mps {

// Work that was never committed is dropped: nothing can read its results any more.
Queue::~Queue() {
  while (!committed_.empty()) FinishOldest();
}

api::Commands& Queue::Open() {
  if (open_.size == kMostCommands) Commit();
  if (!open_.commands) {
    if (committed_.size() >= kMostUnfinished) AwaitBatch(finished_ + 1);
    open_.commands = gpu_.NewCommands();
    ++started_;
  }
  ++open_.size;
  return *open_.commands;
}

const api::Memory* Queue::Use(Buffer buffer) {
  Block& block = Block::Of(buffer);
  if (std::exchange(block.last_batch, started_) != started_)
    open_.blocks.push_back(block.shared_from_this());
  return block.memory.get();
}

void Queue::Add(api::Dispatch dispatch, std::initializer_list<std::span<const Buffer>> buffers) {
  api::Commands& commands = Open();
  reachable_.clear();
  for (const std::span<const Buffer> group : buffers) {
    for (const Buffer& buffer : group) {
      if (buffer.handle == nullptr) continue;
      const api::Memory* memory = Use(buffer);
      if (std::find(reachable_.begin(), reachable_.end(), memory) == reachable_.end())
        reachable_.push_back(memory);
    }
  }
  dispatch.reachable = reachable_;
  commands.Add(dispatch);
}

void Queue::Add(const api::Graph& graph, const std::array<Buffer, 3>& operands) {
  api::Commands& commands = Open();
  std::array<api::Place, 3> places;
  for (size_t i = 0; i < places.size(); ++i) places[i] = {Use(operands[i]), operands[i].offset};
  commands.Add(graph, places);
}

void Queue::Commit() {
  if (!open_.commands) return;
  open_.commands->Commit();
  committed_.push_back(std::exchange(open_, {}));
}

bool Queue::IsIdle(const Block& block) {
  while (!committed_.empty() && committed_.front().commands->IsDone()) FinishOldest();
  return block.last_batch <= finished_;
}

void Queue::AwaitBatch(int64_t number) {
  if (number == started_) Commit();
  while (finished_ < number) FinishOldest();
  if (failure_) throw Failure("the Apple GPU failed: ", *failure_);
}

void Queue::FinishOldest() {
  std::optional<std::string> failure = committed_.front().commands->Wait();
  if (!failure_) failure_ = std::move(failure);
  committed_.pop_front();
  ++finished_;
}

}  // namespace lockstep::mps
