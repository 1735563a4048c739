#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "comm/communicator.h"
#include "engine/graph/graph.h"
#include "engine/runtime/plan_memory.h"
#include "kernels/device.h"

namespace lockstep {

// A local graph that is fused, laid out and planned, with its kernels prepared. Once bound, it runs
// without allocating.
class Executable {
 public:
  Executable(const Graph& graph, Device& device);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const StepList& list() const { return list_; }
  // With the kernels' scratch. The arena holds nothing between runs.
  int64_t arena_bytes() const { return plan_.arena_bytes + scratch_bytes_; }

  void Bind(Buffer arena, const std::function<Buffer(const std::string& port)>& find_port);
  // Returns the bytes that it gave to collectives. Without any, the communicator may be null. It
  // must be the same each time, since a device may replay what it recorded.
  int64_t Run(Communicator* communicator);

 private:
  struct Bound {
    std::unique_ptr<Kernel> kernel;
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
  };

  void RecordSegments();
  void Enqueue(size_t begin, size_t end);

  Device& device_;
  StepList list_;
  MemoryPlan plan_;
  std::vector<Bound> bound_;                   // By step.
  std::vector<Communicator::Ticket> tickets_;  // By block.
  int64_t scratch_bytes_ = 0;
  int64_t sent_bytes_ = 0;  // In each run.
  Buffer scratch_;
  Communicator* communicator_ = nullptr;
  std::vector<std::function<void()>> segments_;  // Made by the first run.
};

}  // namespace lockstep
