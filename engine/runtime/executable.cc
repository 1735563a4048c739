#include "engine/runtime/executable.h"

#include <algorithm>

#include "engine/passes/fuse.h"
#include "engine/runtime/choose_layouts.h"
#include "engine/runtime/join_in_place.h"
#include "kernels/base/error.h"

namespace lockstep {

Executable::Executable(const Graph& graph, Device& device)
    : device_(device),
      list_(JoinInPlace(ChooseLayouts(Fuse(graph), device))),
      plan_(PlanMemory(list_)),
      bound_(list_.steps.size()),
      tickets_(list_.blocks.size()) {
  for (size_t i = 0; i < bound_.size(); ++i) {
    const Step& step = list_.steps[i];
    if (step.kind != Step::Kind::kKernel) continue;
    try {
      bound_[i].kernel = device.Prepare(step.spec);
    } catch (const Error& error) {
      throw Error(error.kind(), absl::StrCat("in module \"", step.scope, "\": ", error.what()));
    }
    scratch_bytes_ = std::max(scratch_bytes_, bound_[i].kernel->scratch_bytes());
  }
}

void Executable::Bind(Buffer arena,
                      const std::function<Buffer(const std::string& port)>& find_port) {
  const auto resolve = [&](const std::vector<Address>& addresses) {
    std::vector<Buffer> buffers;
    for (const auto& [index, offset] : addresses) {
      const Block& block = list_.blocks[index];
      buffers.push_back((block.in_arena() ? arena + plan_.offsets[index] : find_port(block.name)) +
                        offset);
    }
    return buffers;
  };
  for (size_t i = 0; i < bound_.size(); ++i) {
    bound_[i].inputs = resolve(list_.steps[i].inputs);
    bound_[i].outputs = resolve(list_.steps[i].outputs);
  }
  scratch_ = arena + plan_.arena_bytes;
}

int64_t Executable::Run(Communicator* communicator) {
  Stream& stream = device_.stream();
  int64_t sent_bytes = 0;
  for (size_t i = 0; i < bound_.size(); ++i) {
    const Step& step = list_.steps[i];
    const Bound& bound = bound_[i];
    if (step.kind == Step::Kind::kKernel) {
      bound.kernel->Enqueue(stream, {bound.inputs, bound.outputs, scratch_});
      continue;
    }
    if (communicator == nullptr) throw Failure("a graph with collectives needs a communicator");
    Communicator::Ticket& ticket = tickets_[step.inputs[0].block];
    if (step.kind == Step::Kind::kStartAllReduce) {
      const TensorDesc& flat = step.spec.inputs[0];
      ticket = communicator->AllReduce(bound.inputs[0], flat.dtype, flat.elements(), stream);
      sent_bytes += flat.span_bytes();
    } else {
      communicator->Wait(ticket, stream);
    }
  }
  return sent_bytes;
}

}  // namespace lockstep
