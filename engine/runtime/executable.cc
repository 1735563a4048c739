#include "engine/runtime/executable.h"

#include <algorithm>
#include <numeric>

#include "engine/passes/fuse.h"
#include "engine/runtime/choose_layouts.h"
#include "engine/runtime/fuse_activations.h"
#include "engine/runtime/join_in_place.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// Every block starts at a multiple of kBufferAlignment.
int64_t AlignmentOf(const Step& step) {
  int64_t alignment = kBufferAlignment;
  for (const auto* addresses : {&step.inputs, &step.outputs}) {
    for (const Address& address : *addresses) alignment = std::gcd(alignment, address.offset);
  }
  return alignment;
}

}  // namespace

Executable::Executable(const Graph& graph, Device& device)
    : device_(device),
      list_(JoinInPlace(FuseActivations(ChooseLayouts(Fuse(graph), device), device))),
      plan_(PlanMemory(list_)),
      bound_(list_.steps.size()),
      tickets_(list_.blocks.size()) {
  for (size_t i = 0; i < bound_.size(); ++i) {
    Step& step = list_.steps[i];
    if (step.kind == Step::Kind::kStartAllReduce) sent_bytes_ += step.spec.inputs[0].span_bytes();
    if (step.kind != Step::Kind::kKernel) continue;
    step.spec.alignment = AlignmentOf(step);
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
  segments_.clear();
}

int64_t Executable::Run(Communicator* communicator) {
  if (segments_.empty()) {
    communicator_ = communicator;
    RecordSegments();
  }
  for (const std::function<void()>& segment : segments_) segment();
  return sent_bytes_;
}

// One recording of the whole, unless collectives need the host: then one between each two.
void Executable::RecordSegments() {
  const auto is_recordable = [this](size_t i) {
    if (list_.steps[i].kind == Step::Kind::kKernel) return true;
    return communicator_ != nullptr && communicator_->recordable();
  };
  for (size_t begin = 0, end = 0; begin < bound_.size(); begin = end) {
    while (end < bound_.size() && is_recordable(end) == is_recordable(begin)) ++end;
    std::function<void()> enqueue = [this, begin, end] { Enqueue(begin, end); };
    segments_.push_back(is_recordable(begin) ? device_.Record(std::move(enqueue))
                                             : std::move(enqueue));
  }
}

void Executable::Enqueue(size_t begin, size_t end) {
  Stream& stream = device_.stream();
  for (size_t i = begin; i < end; ++i) {
    const Step& step = list_.steps[i];
    const Bound& bound = bound_[i];
    if (step.kind == Step::Kind::kKernel) {
      bound.kernel->Enqueue(stream, {bound.inputs, bound.outputs, scratch_});
      continue;
    }
    if (communicator_ == nullptr) throw Failure("a graph with collectives needs a communicator");
    Communicator::Ticket& ticket = tickets_[step.inputs[0].block];
    if (step.kind == Step::Kind::kStartAllReduce) {
      const TensorDesc& flat = step.spec.inputs[0];
      ticket = communicator_->AllReduce(bound.inputs[0], flat.dtype, flat.elements(), stream);
    } else {
      communicator_->Wait(ticket, stream);
    }
  }
}

}  // namespace lockstep
