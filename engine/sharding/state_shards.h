#pragma once

#include <cstdint>
#include <vector>

#include "engine/graph/placement.h"
#include "engine/sharding/parallelism.h"

namespace lockstep {

// Bytes that are consecutive both in a state tensor's row-major form and in one rank's shard of it.
struct ShardRun {
  int64_t global = 0;
  int64_t local = 0;
  int64_t bytes = 0;
};

// Where a state tensor lies. Loading, saving and resharding it all come down to its runs.
struct StateShards {
  TensorType type;
  std::vector<int> stages = {0};  // Those that hold it, ascending.
  Placement over_tensor;
  bool over_data = false;  // Whether replicas share out the rows of each part.

  bool IsIn(int stage) const;
  // 0 for a rank of another stage.
  int64_t BytesOn(const Parallelism& mesh, int rank) const;
  // What the rank holds of a range of the whole. The runs are consecutive in its shard.
  std::vector<ShardRun> RunsOn(const Parallelism& mesh, int rank, int64_t offset,
                               int64_t bytes) const;
  // Ranks that between them hold each byte once.
  std::vector<int> Sources(const Parallelism& mesh) const;
};

}  // namespace lockstep
