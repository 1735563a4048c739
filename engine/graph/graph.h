#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/graph/op_def.h"
#include "engine/graph/placement.h"
#include "engine/graph/section.h"

namespace lockstep {

using ValueId = int;  // A position in Graph::values.

struct Value {
  TensorType type;
  Placement placement;

  bool operator==(const Value&) const = default;
};

struct Node {
  const OpDef* op = nullptr;
  Attributes attributes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::string scope;  // The path of the module that made it.
  Section section;

  bool operator==(const Node&) const = default;
};

struct Port {
  std::string name;
  ValueId value = 0;

  bool operator==(const Port&) const = default;
};

// A pure, straight-line computation. It embeds no weights: state comes in through named inputs,
// and an output with an input's name replaces that input after the run.
struct Graph {
  std::vector<Value> values;
  std::vector<Port> inputs;
  std::vector<Node> nodes;  // In the order that they run.
  std::vector<Port> outputs;

  ValueId AddInput(std::string name, Value value);
  // Appends a node, with new replicated outputs of the inferred types, and returns those.
  std::vector<ValueId> AddNode(const OpDef& op, std::vector<ValueId> operands,
                               Attributes attributes = {}, std::string scope = {},
                               Section section = {});
  ValueId AddValue(Value value);

  const TensorType& type(ValueId value) const { return values[value].type; }
  Types TypesOf(const std::vector<ValueId>& ids) const;
  OpCall CallOf(const Node& node) const;

  bool operator==(const Graph&) const = default;
};

// Null if there is none.
const Port* FindPort(const std::vector<Port>& ports, std::string_view name);

// By value: the node that makes it, or null for an input.
std::vector<const Node*> Producers(const Graph& graph);
// By value: how many operands and outputs name it.
std::vector<int> UseCounts(const Graph& graph);

// Drops the nodes and inputs that no output needs, and numbers the values in order of definition.
// Collectives stay, since other ranks take part in them; with `stays`, only those that it accepts.
Graph RemoveDeadNodes(Graph graph, const std::function<bool(const Node&)>& stays = nullptr);

}  // namespace lockstep
