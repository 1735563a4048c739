#include "engine/tensor/trace.h"

#include <atomic>

#include "engine/tensor/context.h"
#include "engine/tensor/tensor_impl.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

std::atomic<int64_t> last_trace_id = 0;
thread_local Trace* current_trace = nullptr;

}  // namespace

Trace::Trace() : id_(++last_trace_id), current_(current_trace, this) {}

Untraced::Untraced() : Scoped(current_trace, static_cast<Trace*>(nullptr)) {}

Trace* Trace::Current() { return current_trace; }

Tensor Trace::Input(const std::string& name, const TensorType& type, const Placement& placement) {
  const auto [entry, is_new] = inputs_.try_emplace(name);
  if (is_new) entry->second = graph_.AddInput(name, {type, placement});
  if (graph_.type(entry->second) != type) throw BadInput("the input ", name, " has two types");
  return Wrap(entry->second);
}

void Trace::Output(std::string name, const Tensor& tensor) {
  graph_.outputs.push_back({std::move(name), Unwrap(tensor)});
}

Tensors Trace::AddNode(const OpDef& op, const Tensors& inputs, const Attributes& attributes) {
  std::vector<ValueId> operands;
  for (const Tensor& input : inputs) operands.push_back(Unwrap(input));
  Tensors outputs;
  for (ValueId value : graph_.AddNode(op, std::move(operands), attributes, NameScope::Current(),
                                      SectionScope::Current())) {
    outputs.push_back(Wrap(value));
  }
  return outputs;
}

Graph Trace::Finish() { return RemoveDeadNodes(std::move(graph_)); }

Tensor Trace::Wrap(ValueId value) const {
  return Tensor(TensorImpl{.type = graph_.type(value), .trace = id_, .value = value});
}

ValueId Trace::Unwrap(const Tensor& tensor) const {
  if (tensor.impl().trace != id_) {
    throw BadInput("a ", ToString(tensor.type()), " tensor from outside the trace is used in it. ",
                   "Graphs embed no data: make it a parameter, a buffer or an input");
  }
  return tensor.impl().value;
}

}  // namespace lockstep
