#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "engine/graph/wire.h"
#include "engine/ops/placement_ops.h"
#include "engine/passes/ports.h"
#include "engine/training/plan_mesh.h"
#include "proto/plan.pb.h"
#include "scheduler/planner/plan_report.h"

namespace lockstep {
namespace {

std::string DotText(std::string_view text) {
  return absl::StrCat(
      "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}), "\"");
}

std::string EdgeLabel(const Value& value) {
  const Placement& placement = value.placement;
  if (placement.sharded())
    return absl::StrCat(ToString(value.type), "\nsharded on ", placement.dim);
  return absl::StrCat(ToString(value.type), placement.partial() ? "\npartial" : "");
}

class DotWriter {
 public:
  std::string Write(const proto::Plan& plan) {
    const Parallelism mesh = MeshOf(plan);
    for (int stage = 0; stage < mesh.pipeline; ++stage) {
      absl::StrAppend(&text_, "subgraph cluster_", stage, " {\nlabel=\"stage ", stage, "\"\n");
      std::set<int> drawn;
      for (const proto::Call& call :
           plan.train(0).schedules(mesh.RankOf({.stage = stage})).calls()) {
        if (drawn.insert(call.graph()).second)
          AddGraph(FromProto(plan.graphs(call.graph())), stage);
        for (const proto::Transfer& send : call.sends()) {
          sends_.insert(absl::StrCat(PortNode(send.port(), stage), " -> ",
                                     PortName(send.port(), send.stage()),
                                     " [style=dashed color=red]\n"));
        }
      }
      text_ += "}\n";
    }
    for (const std::string& send : sends_) text_ += send;
    return absl::StrCat("digraph step {\nnode [shape=box fontsize=10]\nedge [fontsize=8]\n", text_,
                        "}\n");
  }

 private:
  static std::string PortName(const std::string& port, int stage) {
    return DotText(absl::StrCat(stage, ":", port));
  }

  std::string PortNode(const std::string& port, int stage) {
    std::string name = PortName(port, stage);
    if (ports_.insert(name).second)
      absl::StrAppend(&text_, name, " [shape=ellipse label=", DotText(port), "]\n");
    return name;
  }

  void AddGraph(const Graph& graph, int stage) {
    std::vector<std::string> sources(graph.values.size());  // Empty for a constant.
    const auto connect = [&](ValueId value, const std::string& to) {
      if (!sources[value].empty())
        absl::StrAppend(&text_, sources[value], " -> ", to,
                        " [label=", DotText(EdgeLabel(graph.values[value])), "]\n");
    };
    for (const auto& [name, value] : graph.inputs) sources[value] = PortNode(name, stage);
    for (const Node& node : graph.nodes) {
      const bool is_shown =
          node.op->view == nullptr &&
          std::ranges::any_of(node.inputs, [&](ValueId input) { return !sources[input].empty(); });
      std::string name = node.inputs.empty() ? "" : sources[node.inputs[0]];
      if (is_shown) {
        name = absl::StrCat("n", nodes_++);
        absl::StrAppend(
            &text_, name, " [label=",
            DotText(absl::StrCat(node.op->name, "\n",
                                 node.op->collective ? "over " + GroupOf(node) : node.scope)),
            node.op->collective ? " style=filled fillcolor=orange" : "", "]\n");
        for (ValueId input : node.inputs) connect(input, name);
      }
      for (ValueId output : node.outputs) sources[output] = name;
    }
    for (const auto& [name, value] : graph.outputs) connect(value, PortNode(name, stage));
  }

  std::string text_;
  std::set<std::string> ports_;
  std::set<std::string> sends_;
  int nodes_ = 0;
};

}  // namespace

std::string PlanDot(const proto::Plan& plan) { return DotWriter().Write(plan); }

}  // namespace lockstep
