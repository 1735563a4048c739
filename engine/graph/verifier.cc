#include "engine/graph/verifier.h"

#include <algorithm>
#include <map>
#include <set>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

bool PlacementFits(const Value& value) {
  const Placement& placement = value.placement;
  if (!placement.sharded()) return true;
  if (placement.dim < 0 || placement.dim >= std::ssize(value.type.shape)) return false;
  return placement.bounds.parts() == 0 ||
         placement.outer * placement.bounds.extent() == value.type.shape[placement.dim];
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), defined_(graph.values.size()) {}

  void Run() {
    std::map<std::string_view, ValueId> inputs;
    for (const auto& [name, value] : graph_.inputs) {
      if (!inputs.emplace(name, value).second) throw Failure("two inputs are called ", name);
      Define(value);
    }
    for (const Node& node : graph_.nodes) CheckNode(node);
    std::set<std::string_view> outputs;
    for (const auto& [name, value] : graph_.outputs) {
      if (!outputs.insert(name).second) throw Failure("two outputs are called ", name);
      Use(value);
      const auto state = inputs.find(name);
      if (state != inputs.end() && graph_.type(state->second) != graph_.type(value)) {
        throw Failure("the state ", name, " changes its type to ", ToString(graph_.type(value)));
      }
    }
  }

 private:
  void CheckExists(ValueId id) const {
    if (id < 0 || id >= std::ssize(defined_)) throw Failure("there is no value %", id);
  }

  void Define(ValueId id) {
    CheckExists(id);
    if (defined_[id]) throw Failure("%", id, " is defined twice");
    defined_[id] = true;
    CheckShape(graph_.type(id).shape);
    if (!PlacementFits(graph_.values[id])) {
      throw Failure("the placement of %", id, " does not fit ", ToString(graph_.type(id)));
    }
  }

  void Use(ValueId id) const {
    CheckExists(id);
    if (!defined_[id]) throw Failure("%", id, " is used before it is defined");
  }

  void CheckNode(const Node& node) {
    for (ValueId input : node.inputs) Use(input);
    for (ValueId output : node.outputs) Define(output);
    if (MakeCall(*node.op, node.attributes, graph_.TypesOf(node.inputs)).outputs !=
        graph_.TypesOf(node.outputs)) {
      throw Failure("a ", node.op->name, " node's outputs do not have the types that it infers");
    }
  }

  const Graph& graph_;
  std::vector<bool> defined_;
};

}  // namespace

Graph Verified(Graph graph, std::string_view origin) {
  try {
    Verifier(graph).Run();
  } catch (const Error& error) {
    throw Failure("invalid graph from ", origin, ": ", error.what());
  }
  return graph;
}

}  // namespace lockstep
