#pragma once

#include <cstdint>

#include "kernels/base/dtype.h"
#include "kernels/buffer.h"

namespace lockstep {

// Moves buffers among the ranks of one group. Every rank starts the same collectives in the same
// order. They run in that order, beside the compute stream, and allocate nothing once warm.
class Communicator {
 public:
  // Names a collective that was started.
  using Ticket = int64_t;

  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Starts replacing `count` elements, which may be 0, by their sums over the ranks, once the work
  // now on `stream` is done. Every rank gets the same bits. Integers wrap, and bools are or-ed.
  virtual Ticket AllReduce(Buffer data, DType dtype, int64_t count, Stream& stream) = 0;

  // Holds later work on `stream` until that collective and those before it are done. Throws
  // kFailed if a peer was lost or the deadline passed, and kAborted after Abort. By then no
  // collective touches its buffer any more, and the communicator is dead.
  virtual void Wait(Ticket ticket, Stream& stream) = 0;

  // Ends every wait, now and later. Any thread may call it.
  virtual void Abort() = 0;
};

}  // namespace lockstep
