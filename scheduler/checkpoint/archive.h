#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proto/control.pb.h"
#include "scheduler/checkpoint/manifest.h"

namespace lockstep {

struct Retention {
  int keep = 1;
  std::optional<int64_t> keep_every;
  bool keep_best = false;
};

// A run's folder of checkpoints, which only its coordinator lists, publishes and prunes. Workers
// write their shards in a hidden folder, which gets its manifest and then its name.
class CheckpointArchive {
 public:
  using Warner = std::function<void(const std::string&)>;

  // Only reads. Throws kBadInput if a checkpoint is of a newer format, or cannot be read.
  CheckpointArchive(std::string folder, Retention retention);

  // The newest whose manifest is sound and whose files have their sizes.
  std::optional<CheckpointSummary> newest() const;
  std::vector<int64_t> steps() const;  // Of all such.
  std::optional<int64_t> BestStep() const;
  std::optional<double> best_eval_loss() const;
  std::string FolderOf(int64_t step) const;
  // Followed by a step, it is where this generation's workers write.
  const std::string& staging_prefix() const { return staging_prefix_; }
  // The step of the last checkpoint that all workers answered for, saved or not.
  int64_t last_tried() const { return last_tried_; }

  // The rest write. The first two throw if they cannot, and the others warn.
  // Sets aside what the listing found damaged, and removes what was never finished.
  void Open(Warner warn);
  void SetAside(int64_t step, const std::string& why);
  // Gives up the checkpoints that are under way. No worker of an earlier generation can add to one.
  void StartGeneration();
  // `run` is what every checkpoint from now on has in common. One of `last_step` is final.
  void Expect(const CheckpointSummary& run, const StateLayout& live, int64_t last_step);
  // Returns whether this completed a checkpoint.
  bool OnSaved(int rank, const proto::Report::Saved& saved);
  void RemoveUnfinished() const;

 private:
  void Publish(const std::map<int, proto::Report::Saved>& shards);
  void Prune();

  std::string folder_;
  Retention retention_;
  std::string staging_prefix_;
  Warner warn_ = [](const std::string&) {};
  std::map<int64_t, CheckpointSummary> sound_;
  std::map<int64_t, std::string> damaged_;  // With why.
  Manifest expected_;
  int64_t last_step_ = 0;
  int64_t last_tried_ = 0;
  std::map<int64_t, std::map<int, proto::Report::Saved>> pending_;  // By step and rank.
};

}  // namespace lockstep
