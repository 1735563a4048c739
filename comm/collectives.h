#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "kernels/buffer.h"

// What ranks do together, all in place. Counts are in elements, and any may be 0. Whatever a span
// refers to must last until the collective has been waited for. In a sum, integers wrap and bools
// are or-ed.
namespace lockstep::collective {

// Replaces the elements by their sums over the ranks. Every rank gets the same bits.
struct AllReduce {
  Buffer data;
  int64_t count = 0;
};

// `data` holds a part for each rank, end to end.
struct Parts {
  Buffer data;
  std::span<const int64_t> counts;  // By rank.

  int64_t first_of(int rank) const;
  int64_t total() const { return first_of(static_cast<int>(counts.size())); }
};
// Replaces each rank's own part by its sum over the ranks. The other parts are then undefined.
struct ReduceScatter : Parts {};
// Copies each rank's own part to the others.
struct AllGather : Parts {};

struct Broadcast {
  Buffer data;
  int64_t count = 0;
  int root = 0;
};

struct Transfer {
  int peer = 0;
  Buffer data;
  int64_t count = 0;
};
// Sends and receives that make progress together, so their order cannot deadlock: one message, an
// all-to-all, or anything between. Only the ranks that it names take part. Between two ranks, sends
// meet receives of the same count in order. A rank may be its own peer.
struct Exchange {
  std::span<const Transfer> sends;
  std::span<const Transfer> receives;
};

using Any = std::variant<AllReduce, ReduceScatter, AllGather, Broadcast, Exchange>;

inline int64_t Parts::first_of(int rank) const {
  int64_t first = 0;
  for (const int64_t count : counts.first(rank)) first += count;
  return first;
}

}  // namespace lockstep::collective
