#include "kernels/cuda/libraries/dnn_plan.h"

#include <cstdio>

namespace lockstep::cuda {

std::optional<DnnPlan> BuildDnnPlan(Handles& handles, const KernelSpec& spec, bool tf32) {
  const std::shared_ptr<DnnGraph> graph =
      DnnGraph::Choose(spec, {.handle = handles.dnn(), .tf32 = tf32});
  if (!graph) return std::nullopt;
  // Another way may work, but a broken install or a full GPU must not pass for a missing engine.
  if (const std::optional<std::string> fault = graph->Build()) {
    std::fprintf(stderr, "warning: cuDNN cannot load an engine that it chose: %s\n",
                 fault->c_str());
    return std::nullopt;
  }
  return DnnPlan{
      graph->workspace_bytes(),
      [&handles, graph](std::span<void* const> operands, void* workspace, const GpuStream& stream) {
        graph->Run(handles.dnn(stream), operands, workspace);
      }};
}

}  // namespace lockstep::cuda
