#pragma once

#include <cstdint>

#include "engine/graph/graph.h"

namespace lockstep {

// Large enough that latency is a small part of a transfer, and small enough that most of a
// model's gradients travel while backward is still running.
inline constexpr int64_t kBucketBytes = 4 << 20;

// Takes each run of adjacent sums over the data group, and merges its all-reduces into buckets,
// each closed once it holds `bucket_bytes`. One of that size, or a reduce-scatter, travels alone
// and so needs no packing. Each bucket starts as soon as its inputs exist. A run's buckets keep
// their order and depend only on the run, so ranks agree on them even if they compute the inputs
// with different graphs.
Graph BucketCollectives(Graph graph, int64_t bucket_bytes = kBucketBytes);

}  // namespace lockstep
