#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// What replicas share out, of each parameter with two or more dimensions. Vectors are too small to
// repay a collective each.
enum class Shard : uint8_t {
  kNone,
  kOptimizer,  // The state. Weights are gathered once a step, and gradients scattered once.
  kAll,        // Both happen around each block, for each micro-batch.
};

std::string_view NameOf(Shard shard);

// A rank's place on the mesh.
struct MeshPoint {
  int stage = 0;
  int replica = 0;
  int part = 0;  // Of the tensors.
};

// The groups of ranks that differ only in the part, only in the stage, or in anything but the
// replica.
inline constexpr const char* kTensorGroup = "tensor";
inline constexpr const char* kPipelineGroup = "pipeline";
inline constexpr const char* kModelGroup = "model";
// Those of a pipeline that run these stages.
std::string GroupOfStages(const std::vector<int>& stages);

// How a job is laid over its workers.
struct Parallelism {
  int data = 1;
  int tensor = 1;
  int pipeline = 1;
  Shard shard = Shard::kNone;
  bool recompute = false;
  std::vector<int> stage_of_block;  // Ascending. It may be empty if there is one stage.

  int ranks() const { return data * tensor * pipeline; }
  int StageOf(int block) const { return pipeline == 1 ? 0 : stage_of_block.at(block); }

  // The parts of a tensor talk the most, so they are neighbours. Stages talk the least.
  MeshPoint PointOf(int rank) const {
    return {rank / tensor / data, rank / tensor % data, rank % tensor};
  }
  int RankOf(const MeshPoint& at) const {
    return (at.stage * data + at.replica) * tensor + at.part;
  }

  // The ranks of `rank`'s group of that name, ascending; none if it has no such group.
  std::vector<int> Members(std::string_view group, int rank) const;
  // The group that spans one replica's model, by the name that it shares with another if it can;
  // empty if that is one rank.
  std::string ModelGroup() const;

  bool operator==(const Parallelism&) const = default;
};

}  // namespace lockstep
