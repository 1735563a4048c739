// CUDA's streams, events and graphs.
#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/emulator/state.h"

namespace lockstep::cuda::emulator {
namespace {

struct Queue;

// The first `count` entries of a queue.
struct Prefix {
  std::shared_ptr<Queue> queue;
  size_t count = 0;
};

struct Queue {
  struct Entry {
    Prefix after;
    std::function<std::string()> work;
  };

  std::deque<Entry> entries;
  size_t done = 0;
  bool replays = false;
};

// Runs that work and what it waits for, and no more. Returns the first fault.
std::string RunUntil(const Prefix& prefix) {
  std::string fault;
  while (prefix.queue && prefix.queue->done < prefix.count) {
    Queue::Entry& slot = prefix.queue->entries[prefix.queue->done++];
    const Queue::Entry entry = prefix.queue->replays ? slot : std::exchange(slot, {});
    const std::string own = entry.work ? entry.work() : RunUntil(entry.after);
    if (fault.empty()) fault = own;
  }
  return fault;
}

Prefix AllOf(const std::shared_ptr<Queue>& queue) { return {queue, queue->entries.size()}; }

// A capture, and then its graph.
struct Graph {
  std::vector<std::shared_ptr<Queue>> queues;  // The origin's is first.
  Prefix last_collective;
  bool open = true;

  ~Graph() {
    for (const auto& queue : queues) queue->entries.clear();  // They may refer to each other.
  }

  // Whether the origin waits for all the work of the other streams.
  bool IsJoined() const {
    std::map<const Queue*, size_t> reached;
    const std::function<void(const Prefix&)> visit = [&](const Prefix& prefix) {
      for (size_t& next = reached[prefix.queue.get()]; next < prefix.count;)
        visit(prefix.queue->entries[next++].after);
    };
    visit(AllOf(queues[0]));
    return std::all_of(queues.begin(), queues.end(), [&](const auto& queue) {
      return reached[queue.get()] == queue->entries.size();
    });
  }
};

struct Stream {
  int gpu;
  std::shared_ptr<Queue> live = std::make_shared<Queue>();
  std::weak_ptr<Graph> capture;
  std::shared_ptr<Queue> captured;

  std::shared_ptr<Graph> OpenCapture() const {
    std::shared_ptr<Graph> graph = capture.lock();
    return graph && graph->open ? graph : nullptr;
  }
  const std::shared_ptr<Queue>& queue() const { return OpenCapture() ? captured : live; }
  void Join(const std::shared_ptr<Graph>& graph) {
    capture = graph;
    captured = graph->queues.emplace_back(std::make_shared<Queue>(Queue{.replays = true}));
  }
};

struct Event {
  Prefix marked;
  std::weak_ptr<Graph> capture;
};

using GraphHandle = std::shared_ptr<Graph>;

Stream& Of(cudaStream_t stream) { return *reinterpret_cast<Stream*>(stream); }
Event& Of(cudaEvent_t event) { return *reinterpret_cast<Event*>(event); }

std::set<Stream*>& Streams() {
  static auto* const streams = new std::set<Stream*>();
  return *streams;
}

thread_local GraphHandle own_capture;

cudaError_t Await(const Prefix& prefix) {
  if (IsCapturing())
    return Refuse(cudaErrorStreamCaptureUnsupported, "the host waited during a capture");
  const std::string fault = RunUntil(prefix);
  return fault.empty() ? cudaSuccess : Refuse(cudaErrorLaunchFailure, fault.c_str());
}

}  // namespace

bool IsCapturing() { return own_capture != nullptr; }

cudaError_t Enqueue(cudaStream_t stream, std::function<std::string()> work) {
  if (Of(stream).gpu != CurrentGpu())
    return Refuse(cudaErrorInvalidResourceHandle, "a stream of another GPU was used");
  Of(stream).queue()->entries.push_back({.work = [work = std::move(work)] {
    ++Count().work_done;
    return work();
  }});
  return cudaSuccess;
}

cudaError_t EnqueueKernel(cudaStream_t stream, std::function<std::string()> work) {
  ++Count().launches;
  return Enqueue(stream, std::move(work));
}

cudaError_t EnqueueCollective(cudaStream_t stream, std::function<std::string()> work) {
  static auto* const last_by_gpu = new std::map<int, Prefix>();
  const Stream& own = Of(stream);
  const std::shared_ptr<Graph> capture = own.OpenCapture();
  Prefix& last = capture ? capture->last_collective : (*last_by_gpu)[own.gpu];
  own.queue()->entries.push_back({last});
  const cudaError_t status = EnqueueKernel(stream, std::move(work));
  last = AllOf(own.queue());
  return status;
}

cudaError_t Drain(cudaStream_t stream) { return Await(AllOf(Of(stream).live)); }

cudaError_t DrainGpu(int gpu) {
  std::vector<Prefix> all;
  for (const Stream* stream : Streams()) {
    if (stream->gpu == gpu) all.push_back(AllOf(stream->live));
  }
  for (const Prefix& prefix : all) {
    if (const cudaError_t status = Await(prefix); status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                         int /*priority*/) {
  const std::scoped_lock lock(Mutex());
  *stream = reinterpret_cast<cudaStream_t>(*Streams().insert(new Stream{CurrentGpu()}).first);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::scoped_lock lock(Mutex());
  const cudaError_t status = Drain(stream);
  Streams().erase(&Of(stream));
  delete &Of(stream);
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::scoped_lock lock(Mutex());
  return Drain(stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = reinterpret_cast<cudaEvent_t>(new Event());
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const std::scoped_lock lock(Mutex());
  delete &Of(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::scoped_lock lock(Mutex());
  Of(event) = {AllOf(Of(stream).queue()), Of(stream).OpenCapture()};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::scoped_lock lock(Mutex());
  const Prefix marked = Of(event).marked;
  if (marked.queue && marked.queue->replays)
    return Refuse(cudaErrorCapturedEvent, "the host waited for a captured event");
  return Await(marked);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const std::scoped_lock lock(Mutex());
  const Prefix& marked = Of(event).marked;
  if (!marked.queue) return cudaSuccess;
  const std::shared_ptr<Graph> capture = Of(event).capture.lock();
  if (capture && capture->open && !Of(stream).OpenCapture()) Of(stream).Join(capture);
  if (Of(stream).OpenCapture() != capture || (marked.queue->replays && !capture)) {
    return Refuse(cudaErrorStreamCaptureIsolation, "a wait crossed the edge of a capture");
  }
  Of(stream).queue()->entries.push_back({marked});
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const std::scoped_lock lock(Mutex());
  if (IsCapturing()) return Refuse(cudaErrorIllegalState, "captures were nested");
  own_capture = std::make_shared<Graph>();
  Of(stream).Join(own_capture);
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  const std::scoped_lock lock(Mutex());
  const GraphHandle capture = std::exchange(own_capture, nullptr);
  capture->open = false;
  if (!capture->IsJoined())
    return Refuse(cudaErrorStreamCaptureUnjoined, "a stream did not rejoin its capture");
  *graph = reinterpret_cast<cudaGraph_t>(new GraphHandle(capture));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable =
      reinterpret_cast<cudaGraphExec_t>(new GraphHandle(*reinterpret_cast<GraphHandle*>(graph)));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const std::scoped_lock lock(Mutex());
  delete reinterpret_cast<GraphHandle*>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(executable));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const std::scoped_lock lock(Mutex());
  ++Count().graph_launches;
  return Enqueue(stream, [graph = *reinterpret_cast<GraphHandle*>(executable)] {
    for (const auto& queue : graph->queues) queue->done = 0;
    return RunUntil(AllOf(graph->queues[0]));
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace lockstep::cuda::emulator
