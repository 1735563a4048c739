#include "engine/passes/constants.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/ops/indexing.h"
#include "engine/tensor/context.h"
#include "engine/tensor/tensor_impl.h"
#include "engine/tensor/trace.h"
#include "kernels/devices.h"

namespace lockstep {
namespace {

const Node* MakerIn(const Graph& graph, ValueId value) {
  const auto maker = std::ranges::partition_point(
      graph.nodes, [&](const Node& node) { return node.outputs.back() < value; });
  return maker != graph.nodes.end() && maker->outputs.front() <= value ? &*maker : nullptr;
}

}  // namespace

bool WithConstant(const Graph& graph, ValueId value, int64_t most_elements,
                  const std::function<void(const Tensor&)>& read) {
  std::set<const Node*> needed;  // They sort in the order that they run.
  std::map<ValueId, int> uses;
  for (std::vector<ValueId> open = {value}; !open.empty();) {
    const ValueId next = open.back();
    open.pop_back();
    ++uses[next];
    const Node* maker = MakerIn(graph, next);
    if (maker == nullptr || NumElements(graph.type(next).shape) > most_elements) return false;
    if (needed.insert(maker).second)
      open.insert(open.end(), maker->inputs.begin(), maker->inputs.end());
  }
  thread_local const std::unique_ptr<Device> host = OpenDevice("cpu", {.threads = 1});
  const DeviceScope on_host(*host);
  const Untraced untraced;
  std::map<ValueId, Tensor> tensors;
  for (const Node* node : needed) {
    Tensors inputs;
    for (ValueId input : node->inputs) {
      inputs.push_back(tensors.at(input));
      if (--uses[input] == 0) tensors.erase(input);
    }
    const Tensors outputs = Apply(*node->op, inputs, node->attributes);
    for (size_t i = 0; i < outputs.size(); ++i) tensors[node->outputs[i]] = outputs[i];
  }
  read(tensors.at(value));
  return true;
}

std::optional<std::vector<double>> KnownValues(const Tensor& tensor) {
  if (tensor.impl().storage) return tensor.ToVector();
  std::optional<std::vector<double>> values;
  WithConstant(Trace::Current()->graph(), tensor.impl().value, kMostLiteralElements,
               [&](const Tensor& data) { values = data.ToVector(); });
  return values;
}

}  // namespace lockstep
