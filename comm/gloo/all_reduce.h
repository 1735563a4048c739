#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "comm/gloo/mesh.h"
#include "kernels/base/dtype.h"

namespace lockstep {

// Sums over the ranks in at most two rounds of direct messages, whatever their number. Each sum is
// taken in rank order, so its bits depend on neither the rank nor the size of the buffer.
class DirectAllReduce {
 public:
  explicit DirectAllReduce(GlooMesh& mesh);

  void Run(std::span<std::byte> data, DType dtype, GlooMesh::Clock::time_point deadline);

 private:
  // The part of a segment that `rank` sums.
  std::span<std::byte> PartOf(std::span<std::byte> segment, int rank, bool whole) const;
  void RunSegment(std::span<std::byte> segment, DType dtype, GlooMesh::Clock::time_point deadline);

  GlooMesh& mesh_;
  std::vector<std::byte> inbox_;   // The peers' terms of this rank's part.
  std::vector<std::byte*> terms_;  // By rank.
};

}  // namespace lockstep
