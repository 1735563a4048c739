#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "engine/training/replica.h"
#include "kernels/base/host_memory.h"
#include "proto/job.pb.h"
#include "scheduler/checkpoint/shard_files.h"
#include "scheduler/job/scalars.h"
#include "scheduler/worker/uplink.h"

namespace lockstep {

// When a checkpoint is due. Every rank gives the same answers, but for IsTimeUp.
class SaveTimes {
 public:
  SaveTimes(const proto::Checkpoint& keys, const proto::Command::Train& start);

  // One rank asks, and puts it to the vote.
  bool IsTimeUp() const;
  void AgreeOn(int64_t step) { agreed_ = step; }
  bool is_agreed() const { return agreed_.has_value(); }
  // What is known before the step.
  bool IsDueAfter(int64_t step) const;
  // Notes an evaluation, and returns whether it calls for a checkpoint.
  bool IsNewBest(double eval_loss);
  void NoteSaved(int64_t step);

 private:
  using Clock = std::chrono::steady_clock;

  Interval every_;
  int64_t keep_every_;  // 0: not set.
  bool keeps_best_;
  double best_;
  std::optional<int64_t> agreed_;
  Clock::time_point last_saved_;
};

// Writes one rank's shards of checkpoints, and tells the coordinator of each. A write that fails is
// reported too, and throws nothing. One that is stopped says nothing.
class Saver {
 public:
  Saver(const proto::Work& work, const StateLayout& live, int rank, Replica& replica,
        Uplink& uplink);

  // Both first wait for the last write. This one returns once the state may change: if there is
  // room for a copy, that is before it has been written.
  void Start(const proto::Report::Saved& what, const std::stop_token& stop);
  void Write(const proto::Report::Saved& what, const std::stop_token& stop);
  void AwaitWrite(const std::stop_token& stop);

 private:
  void ReadLive(const ShardPiece& piece, int64_t offset, std::span<std::byte> to) const;
  void WriteFrom(const TensorSource& source, proto::Report::Saved what,
                 const std::stop_token& stop) const;

  std::string prefix_;
  int rank_;
  std::vector<ShardPiece> pieces_;
  std::map<std::string, size_t> piece_of_;
  std::vector<int64_t> offsets_ = {0};  // Of each piece in a copy, and of its end.
  bool has_room_ = false;
  HostMemory copy_;  // Kept, as new pages can cost a virtual machine fifty times the copying.
  Replica& replica_;
  Uplink& uplink_;
  std::jthread writer_;  // Last, so that it ends first.
};

}  // namespace lockstep
