#include "engine/sharding/state_shards.h"

#include <algorithm>

namespace lockstep {
namespace {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// The replica's bytes of its part.
ByteRange OwnRows(const StateShards& state, const Parallelism& mesh, const MeshPoint& at) {
  if (!state.IsIn(at.stage)) return {};
  const TensorType part = {state.type.dtype,
                           state.over_tensor.LocalShape(state.type.shape, at.part)};
  if (!state.over_data || part.bytes() == 0) return {0, part.bytes()};
  const Bounds bounds(part.shape[0], mesh.data);
  const int64_t row = part.bytes() / part.shape[0];
  return {bounds[at.replica] * row, bounds[at.replica + 1] * row};
}

}  // namespace

bool StateShards::IsIn(int stage) const { return std::ranges::binary_search(stages, stage); }

int64_t StateShards::BytesOn(const Parallelism& mesh, int rank) const {
  const auto [begin, end] = OwnRows(*this, mesh, mesh.PointOf(rank));
  return end - begin;
}

std::vector<ShardRun> StateShards::RunsOn(const Parallelism& mesh, int rank, int64_t offset,
                                          int64_t bytes) const {
  const MeshPoint at = mesh.PointOf(rank);
  const ByteRange rows = OwnRows(*this, mesh, at);
  std::vector<ShardRun> runs;
  if (rows.begin == rows.end) return runs;
  // The whole is a number of periods, and the part is the same stretch of each.
  int64_t period = type.bytes();
  ByteRange own = {0, period};
  if (over_tensor.sharded()) {
    const int64_t unit = TensorType{
        type.dtype,
        {type.shape.begin() + over_tensor.dim + 1,
         type.shape.end()}}.bytes();
    period = over_tensor.bounds.extent() * unit;
    own = {over_tensor.bounds[at.part] * unit, over_tensor.bounds[at.part + 1] * unit};
  }
  for (int64_t i = offset / period; i * period < offset + bytes; ++i) {
    const int64_t to_part = i * (own.end - own.begin) - (i * period + own.begin);
    const int64_t begin = std::max({offset, i * period + own.begin, rows.begin - to_part});
    const int64_t end = std::min({offset + bytes, i * period + own.end, rows.end - to_part});
    if (begin < end) runs.push_back({begin, begin + to_part - rows.begin, end - begin});
  }
  return runs;
}

std::vector<int> StateShards::Sources(const Parallelism& mesh) const {
  std::vector<int> ranks;
  for (int replica = 0; replica < (over_data ? mesh.data : 1); ++replica) {
    for (int part = 0; part < (over_tensor.sharded() ? mesh.tensor : 1); ++part)
      ranks.push_back(mesh.RankOf({stages.front(), replica, part}));
  }
  return ranks;
}

}  // namespace lockstep
