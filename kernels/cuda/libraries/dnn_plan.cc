#include "kernels/cuda/libraries/dnn_plan.h"

namespace lockstep::cuda {

std::optional<DnnPlan> BuildDnnPlan(Handles& handles, const KernelSpec& spec, bool tf32) {
  const std::shared_ptr<DnnGraph> graph =
      DnnGraph::Choose(spec, {.handle = handles.dnn(), .tf32 = tf32});
  if (!graph || !graph->Build()) return std::nullopt;
  return DnnPlan{
      graph->workspace_bytes(),
      [&handles, graph](std::span<void* const> operands, void* workspace, const GpuStream& stream) {
        graph->Run(handles.dnn(stream), operands, workspace);
      }};
}

}  // namespace lockstep::cuda
