#include "engine/onnx/order.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "kernels/base/error.h"

namespace lockstep::onnx {
namespace {

constexpr int kDeepestCalls = 64;

class Inliner {
 public:
  explicit Inliner(const Model& model) {
    for (const Function& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }

  void Add(const Node& node, int depth) {
    if (++visits_ > kMostNodes) throw BadInput("it has over ", kMostNodes, " nodes");
    const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
    if (found == functions_.end()) return nodes_.push_back(node);
    if (depth == kDeepestCalls) {
      throw BadInput("its function ", QuoteFileText(node.op_type()), " calls itself, or is over ",
                     kDeepestCalls, " calls deep");
    }
    const Function& function = *found->second;
    std::map<std::string, std::string> names = {{"", ""}};
    for (int i = 0; i < function.input_size(); ++i)
      names[function.input(i)] = i < node.input_size() ? node.input(i) : "";
    for (int i = 0; i < std::min(function.output_size(), node.output_size()); ++i) {
      if (!node.output(i).empty()) names[function.output(i)] = node.output(i);
    }
    const std::string prefix = absl::StrCat("call ", visits_, "/");
    for (Node inner : function.node()) {
      for (auto* values : {inner.mutable_input(), inner.mutable_output()}) {
        for (std::string& name : *values)
          name = names.try_emplace(name, absl::StrCat(prefix, name)).first->second;
      }
      inner.set_name(node.name());
      FillAttributes(inner, node, function);
      Add(inner, depth + 1);
    }
  }

  std::vector<Node> Take() { return std::move(nodes_); }

 private:
  static void FillAttributes(Node& inner, const Node& caller, const Function& function) {
    for (const Attribute& own : std::exchange(*inner.mutable_attribute(), {})) {
      const Attribute* given = own.has_ref_attr_name() ? nullptr : &own;
      for (const auto* choices : {&caller.attribute(), &function.attribute_proto()}) {
        for (const Attribute& choice : *choices) {
          if (given == nullptr && choice.name() == own.ref_attr_name()) given = &choice;
        }
      }
      if (given != nullptr) (*inner.add_attribute() = *given).set_name(own.name());
    }
  }

  std::map<std::tuple<std::string, std::string, std::string>, const Function*> functions_;
  std::vector<Node> nodes_;
  int visits_ = 0;
};

constexpr int kNoNode = -1;

// By value.
std::map<std::string, int> MakersIn(const FileGraph& graph) {
  std::map<std::string, int> makers = {{"", kNoNode}};
  const auto define = [&](const std::string& name, int node) {
    if (!name.empty() && !makers.emplace(name, node).second)
      throw BadInput("it defines ", QuoteFileText(name), " twice");
  };
  for (const ValueInfo& input : graph.inputs) define(input.name(), kNoNode);
  for (const auto& [name, array] : graph.initializers) define(name, kNoNode);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string& name : graph.nodes[i].output()) define(name, i);
  }
  for (const std::string& name : graph.outputs) {
    if (name.empty() || !makers.contains(name))
      throw BadInput("no node makes its output ", QuoteFileText(name), ". It may be truncated");
  }
  return makers;
}

}  // namespace

std::vector<Node> WithoutFunctions(const Model& model) {
  Inliner inliner(model);
  for (const Node& node : model.graph().node()) inliner.Add(node, 0);
  return inliner.Take();
}

void SortNodes(FileGraph& graph) {
  const std::map<std::string, int> makers = MakersIn(graph);
  enum class State : uint8_t { kNew, kOpen, kPlaced };
  std::vector<State> states(graph.nodes.size());
  std::vector<Node> sorted;
  std::vector<std::pair<int, int>> open;  // Nodes, each with its next input.
  const auto visit = [&](int node) {
    if (node == kNoNode || states[node] == State::kPlaced) return;
    if (std::exchange(states[node], State::kOpen) == State::kOpen)
      throw BadInput("its graph has a cycle, through ", NameOfNode(graph.nodes[node]));
    open.emplace_back(node, 0);
  };
  for (int first = 0; first < std::ssize(graph.nodes); ++first) {
    for (visit(first); !open.empty();) {
      Node& node = graph.nodes[open.back().first];
      if (open.back().second == node.input_size()) {
        sorted.push_back(std::move(node));
        states[open.back().first] = State::kPlaced;
        open.pop_back();
        continue;
      }
      const std::string& input = node.input(open.back().second++);
      if (!makers.contains(input)) {
        throw BadInput(NameOfNode(node), " reads ", QuoteFileText(input),
                       ", which nothing makes. The graph may be truncated");
      }
      visit(makers.at(input));
    }
  }
  graph.nodes = std::move(sorted);
}

}  // namespace lockstep::onnx
