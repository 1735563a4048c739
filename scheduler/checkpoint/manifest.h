#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/sharding/state_shards.h"
#include "kernels/base/error.h"

// docs/checkpoints.md has the format. Every later build must read what this one writes.
namespace lockstep {

inline constexpr int kCheckpointFormat = 1;
inline constexpr const char* kManifestName = "manifest.json";

struct FileDigest {
  int64_t size = 0;
  uint32_t checksum = 0;  // CRC-32.

  void Add(std::string_view bytes);
  bool operator==(const FileDigest&) const = default;
};

// Where a job's state lies: on its workers, or in a checkpoint's files.
struct StateLayout {
  Parallelism mesh;
  std::map<std::string, StateShards> tensors;
};

struct CheckpointSummary {
  int64_t step = 0;
  bool is_final = false;       // A run finished with it.
  int64_t schedule_steps = 0;  // The length of the run's first launch.
  int64_t train_samples = 0;
  std::optional<double> eval_loss;  // If its step was evaluated, and the loss was finite.
};

struct Manifest {
  CheckpointSummary summary;
  StateLayout layout;
  std::vector<FileDigest> files;  // By rank.
};

// The files are not what was written. Any other Error says nothing of them.
class DamagedCheckpoint : public Error {
 public:
  explicit DamagedCheckpoint(const std::string& why) : Error(ErrorKind::kFailed, why) {}
};

std::string ShardPath(const std::string& folder, int rank);

std::string ManifestJson(const Manifest& manifest);
// Throws DamagedCheckpoint, or kBadInput if it is of a newer format or cannot be read.
Manifest ReadManifest(const std::string& folder);

}  // namespace lockstep
