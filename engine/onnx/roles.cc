#include "engine/onnx/roles.h"

#include <utf8_validity.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/onnx/operators.h"

namespace lockstep {
namespace {

constexpr int64_t kMostConstantFloats = 1 << 16;
constexpr int64_t kMostConstantIntegers = 1 << 22;  // Masks are recognized only as constants.
constexpr size_t kLongestName = 1024;

void CheckOperators(const onnx::FileGraph& graph) {
  std::map<std::string, std::string> missing;
  for (const onnx::Node& node : graph.nodes) {
    const std::string domain = onnx::IsStandardDomain(node.domain()) ? "" : node.domain() + ".";
    if (OnnxOperators::Find(node) == nullptr)
      missing.try_emplace(QuoteFileText(domain + node.op_type()), onnx::NameOfNode(node));
  }
  if (missing.empty()) return;
  throw BadInput("these operators are not supported: ",
                 absl::StrJoin(missing, "; ", absl::PairFormatter(" in ")),
                 ". docs/onnx.md lists those that are");
}

// By name: PARAMETER, BUFFER or the like, from lines such as "p_x: PARAMETER target='x'".
std::map<std::string, std::string> KindsInSignature(const std::string& signature) {
  std::map<std::string, std::string> kinds;
  for (const std::string_view line : absl::StrSplit(signature, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" '"));
    if (words.size() > 3 && words[2] == "target=") kinds[words[3]] = words[1];
  }
  return kinds;
}

// The values that settle shapes.
std::set<std::string> KnownAtImport(const onnx::FileGraph& graph) {
  std::set<std::string> known;
  for (const onnx::Node& node : std::views::reverse(graph.nodes)) {
    const bool is_known = std::ranges::any_of(node.output(), [&](const std::string& name) {
      return !name.empty() && known.contains(name);
    });
    const bool reads_values = node.op_type() != "Shape" && node.op_type() != "Size";
    for (int i = 0; i < node.input_size(); ++i) {
      const bool passes = is_known && reads_values && (i == 0 || node.op_type() != "CastLike");
      if (passes || (i < 32 && (OnnxOperators::Find(node)->known_inputs & KnownAt(i)) != 0))
        known.insert(node.input(i));
    }
  }
  return known;
}

// PyTorch's older exporter keeps one of several parameters that happen to be equal, and makes the
// others from it, under their own names. It writes a tie as one name.
void SeparateEqualParameters(onnx::FileGraph& graph) {
  if (graph.producer != "pytorch" || !graph.signature.empty()) return;
  std::erase_if(graph.nodes, [&](const onnx::Node& node) {
    if (node.op_type() != "Identity" || node.input_size() != 1 || node.output_size() != 1)
      return false;
    const auto source = graph.initializers.find(node.input(0));
    return source != graph.initializers.end() && node.name().starts_with("Identity_") &&
           graph.initializers.emplace(node.output(0), source->second).second;
  });
}

// So that an operator need not make a result that nothing reads.
void DropUnreadOutputs(onnx::FileGraph& graph) {
  std::set<std::string> read(graph.outputs.begin(), graph.outputs.end());
  for (const onnx::Node& node : graph.nodes) read.insert(node.input().begin(), node.input().end());
  for (onnx::Node& node : graph.nodes) {
    for (int i = 1; i < node.output_size(); ++i) {
      if (!read.contains(node.output(i))) node.set_output(i, "");
    }
  }
}

// Each batch norm gets statistics that are its alone.
void ClaimStatistics(TrainableGraph& graph) {
  std::map<std::string, int> uses;
  for (const onnx::Node& node : graph.nodes) {
    for (const std::string& name : node.input()) uses[name] += node.op_type() == "Shape" ? 0 : 1;
    for (const std::string& name : node.output()) uses[name] += 0;
  }
  for (onnx::Node& node : graph.nodes) {
    if (node.op_type() != "BatchNormalization" || node.input_size() != 5 || node.output().empty() ||
        !graph.initializers.contains(node.input(3)) ||
        !graph.initializers.contains(node.input(4))) {
      continue;
    }
    for (const int i : {3, 4}) {
      if (uses[node.input(i)]-- > 1) {
        std::string own = node.output(0) + (i == 3 ? ".running_mean" : ".running_var");
        while (uses.contains(own) || graph.initializers.contains(own)) own += "_";
        graph.initializers[own] = graph.initializers.at(node.input(i));
        node.set_input(i, own);
      }
      graph.roles[node.input(i)] = Role::kStatistic;
    }
  }
}

Role RoleOf(const std::string& name, const StoredArray& array, const std::string& kind) {
  const int64_t elements = NumElements(array.shape);
  if (!IsFloat(array.encoding))
    return elements > kMostConstantIntegers ? Role::kBuffer : Role::kConstant;
  if (kind == "PARAMETER") return Role::kParameter;
  const bool is_number = array.shape.empty() && !absl::StrContains(name, '.');
  if (kind.empty() && !is_number && elements > 0) return Role::kParameter;
  return elements > kMostConstantFloats ? Role::kBuffer : Role::kConstant;
}

// It goes into JSON, and our own ports have a '$'.
void CheckStateName(const std::string& name) {
  const auto is_odd = [](char c) { return c == '$' || c == '\x7f' || (c >= 0 && c < ' '); };
  if (name.size() > kLongestName || std::ranges::any_of(name, is_odd) || name == "__metadata__" ||
      !utf8_range::IsStructurallyValid(name)) {
    throw BadInput("the initializer ", QuoteFileText(name), " needs another name: at most ",
                   kLongestName, " bytes of UTF-8, with no '$' or control character");
  }
}

}  // namespace

TrainableGraph AssignRoles(onnx::FileGraph file) {
  CheckOperators(file);
  SeparateEqualParameters(file);
  DropUnreadOutputs(file);
  TrainableGraph graph = {std::move(file)};
  ClaimStatistics(graph);
  const std::set<std::string> known = KnownAtImport(graph);
  std::map<std::string, std::string> kinds = KindsInSignature(graph.signature);
  std::set<std::string> seen;
  const auto assign = [&](const std::string& name) {
    const auto found = graph.initializers.find(name);
    if (found == graph.initializers.end() || !seen.insert(name).second) return;
    const Role role =
        known.contains(name) ? Role::kConstant : RoleOf(name, found->second, kinds[name]);
    if (graph.roles.try_emplace(name, role).first->second == Role::kConstant) return;
    CheckStateName(name);
    graph.state.push_back(name);
  };
  for (const onnx::Node& node : graph.nodes) std::ranges::for_each(node.input(), assign);
  std::ranges::for_each(graph.outputs, assign);
  return graph;
}

std::optional<std::string> WarningOfLostParameters(const TrainableGraph& graph) {
  if (graph.producer != "pytorch") return std::nullopt;
  std::vector<std::string> signs;
  for (const std::string& name : graph.state) {
    if (name.starts_with("val_") || name.starts_with("onnx::") || name.starts_with("_v_"))
      signs.push_back(QuoteFileText(name) + " has lost its name");
  }
  // Without the optimizer, which leaves no Constant node, only a tie's other names are missing.
  const bool is_plain = std::ranges::any_of(
      graph.nodes, [](const onnx::Node& node) { return node.op_type() == "Constant"; });
  for (const auto& [name, kind] : KindsInSignature(graph.signature)) {
    if (!is_plain && kind == "PARAMETER" && !graph.initializers.contains(name))
      signs.push_back(QuoteFileText(name) + " is missing");
  }
  if (signs.empty()) return std::nullopt;
  return absl::StrCat(
      graph.paths[0], " looks optimized for inference: ", signs.back(),
      signs.size() > 1
          ? absl::StrCat(", and ", signs.size() - 1, " more have been renamed or dropped")
          : "",
      ". PyTorch's default export merges and drops parameters, so this may not train as your model "
      "does. Export it with torch.onnx.export(model.eval(), inputs, path, dynamo=True, "
      "optimize=False, dynamic_shapes=[{0: \"batch\"}] * len(inputs))");
}

}  // namespace lockstep
