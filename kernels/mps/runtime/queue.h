#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/mps/runtime/memory.h"

namespace lockstep::mps {

// Gathers work into batches, each one command buffer. The GPU starts on a batch once it is
// committed. After a failure nothing that the GPU holds can be trusted, so every later wait throws.
class Queue final : public Stream {
 public:
  // Few enough that the GPU starts early, and that macOS's watchdog does not end a long step.
  static constexpr int kMostCommands = 256;
  // Bounds how far the host runs ahead, and so what its uploads hold.
  static constexpr size_t kMostUnfinished = 8;

  explicit Queue(api::Gpu& gpu) : gpu_(gpu) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() override;

  // For a stream that came from an MPS device.
  static Queue& Of(Stream& stream) { return static_cast<Queue&>(stream); }

  // Fills in what the dispatch may reach, which is those buffers.
  void Add(api::Dispatch dispatch, std::initializer_list<std::span<const Buffer>> buffers);
  void Add(const api::Graph& graph, const std::array<Buffer, 3>& operands);
  void Commit();

  // Whether all work that uses it is known to be done. It does not wait.
  bool IsIdle(const Block& block);
  // Waits for the work that uses it, and for all before that.
  void Await(const Block& block) { AwaitBatch(block.last_batch); }
  void Synchronize() override { AwaitBatch(started_); }

 private:
  struct Batch {
    std::unique_ptr<api::Commands> commands;
    std::vector<std::shared_ptr<Block>> blocks;
    int size = 0;
  };

  // The open batch, with room for one more command.
  api::Commands& Open();
  const api::Memory* Use(Buffer buffer);
  void AwaitBatch(int64_t number);
  void FinishOldest();

  api::Gpu& gpu_;
  Batch open_;
  std::deque<Batch> committed_;
  int64_t started_ = 0;  // Batches count from 1.
  int64_t finished_ = 0;
  std::optional<std::string> failure_;
  std::vector<const api::Memory*> reachable_;
};

}  // namespace lockstep::mps
