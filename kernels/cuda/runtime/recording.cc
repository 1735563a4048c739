#include "kernels/cuda/runtime/recording.h"

#include <utility>

namespace lockstep::cuda {
namespace {

class GraphRecording {
 public:
  GraphRecording(const GpuStream& stream, std::function<void()> enqueue)
      : stream_(stream), enqueue_(std::move(enqueue)) {}

  void Run() {
    if (!std::exchange(warm_, true)) return enqueue_();
    if (!executable_) Capture();
    Check(cudaGraphLaunch(executable_.get(), stream_.Use()), "launch a graph");
  }

 private:
  using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

  void Capture() {
    // Other threads, such as a communicator's, may go on calling CUDA meanwhile.
    Check(cudaStreamBeginCapture(stream_.Use(), cudaStreamCaptureModeThreadLocal),
          "begin a capture");
    cudaGraph_t captured = nullptr;
    try {
      enqueue_();
    } catch (...) {
      // The stream must leave the capture. That this fails too says nothing new.
      if (cudaStreamEndCapture(stream_.Use(), &captured) == cudaSuccess)
        OwnedGraph{captured}.reset();
      throw;
    }
    Check(cudaStreamEndCapture(stream_.Use(), &captured), "end a capture");
    const OwnedGraph graph(captured);
    cudaGraphExec_t executable = nullptr;
    // Collectives keep the priority of their stream.
    Check(cudaGraphInstantiateWithFlags(&executable, graph.get(),
                                        cudaGraphInstantiateFlagUseNodePriority),
          "instantiate a graph");
    executable_.reset(executable);
  }

  const GpuStream& stream_;
  std::function<void()> enqueue_;
  bool warm_ = false;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace

std::function<void()> RecordAsGraph(const GpuStream& stream, std::function<void()> enqueue) {
  return [recording = std::make_shared<GraphRecording>(stream, std::move(enqueue))] {
    recording->Run();
  };
}

}  // namespace lockstep::cuda
