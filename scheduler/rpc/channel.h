#pragma once

#include <cstdint>
#include <memory>

#include "kernels/base/error.h"
#include "proto/control.pb.h"

// The two ends of the control channel, as the logic on each side sees them: without gRPC.
namespace lockstep {

// The most of a plan or a tensor that one message carries, well under gRPC's limit of 4 MiB.
inline constexpr int64_t kChunkBytes = int64_t{1} << 20;

// Names one worker's call. It is never reused.
using ConnectionId = int64_t;

// The coordinator's end.
class Outbox {
 public:
  virtual ~Outbox() = default;

  // Queues a command, in order, and never blocks. It is dropped if the connection has closed.
  // Commands are shared so that a thousand workers do not cost a thousand copies of the plan.
  virtual void Send(ConnectionId to, std::shared_ptr<const proto::Command> command) = 0;
};

// A worker's end. One thread may read while another writes.
class WorkerChannel {
 public:
  virtual ~WorkerChannel() = default;

  // Both block, and return false once the call has ended.
  virtual bool Read(proto::Command& command) = 0;
  virtual bool Write(const proto::Report& report) = 0;

  // Says that no more reports follow. The coordinator then ends the call.
  virtual void HangUp() = 0;
  // Call it once, when reading and writing are over.
  virtual Error WhyEnded() = 0;
};

}  // namespace lockstep
