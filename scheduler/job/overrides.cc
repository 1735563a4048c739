#include "scheduler/job/overrides.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace lockstep {
namespace {

constexpr Place kCommandLine;

std::shared_ptr<const YamlNode> ParseOverrideValue(std::string_view key, const std::string& text) {
  if (text.empty()) {
    // Most often a shell variable that was not set.
    throw kCommandLine.Refuse(Quoted(key), " has no value. Write null for its default");
  }
  // No anchor can come before it, so this is a glob.
  if (text.starts_with('*')) return std::make_shared<YamlNode>(YamlNode::Kind::kScalar, text);
  try {
    return ParseYaml(text, kCommandLine.file).value;
  } catch (const Error& error) {
    throw BadInput(error.what(), " (in the value of ", Quoted(key), ")");
  }
}

// The entry of `node` that path[depth] names. A map gains it if it is new.
YamlNode::Entry& ChildToReplace(YamlNode& node, std::span<const std::string> path, size_t depth) {
  const std::string& name = path[depth];
  const std::string parent = Quoted(absl::StrJoin(path.first(depth), "."));
  if (node.kind == YamlNode::Kind::kList) {
    size_t index = 0;
    if (!absl::SimpleAtoi(name, &index) || index >= node.entries.size()) {
      throw kCommandLine.Refuse(parent, " is ", node.Describe(), ", numbered from 0. It has no ",
                                Quoted(name));
    }
    return node.entries[index];
  }
  // `auto` and a bare layer name are short for maps. Any other value would be lost.
  if (node.kind == YamlNode::Kind::kScalar && node.text != "auto" && node.text != name) {
    throw kCommandLine.Refuse(parent, " is ", node.Describe(), ", which has no key ", Quoted(name));
  }
  node.kind = YamlNode::Kind::kMap;
  const auto found = std::ranges::find(node.entries, name, &YamlNode::Entry::key);
  if (found != node.entries.end()) return *found;
  return node.entries.emplace_back(name, kCommandLine, std::make_shared<const YamlNode>());
}

}  // namespace

void ApplyOverride(std::string_view assignment, YamlNode::Entry& root) {
  const size_t equals = assignment.find('=');
  const std::string_view key = absl::StripAsciiWhitespace(assignment.substr(0, equals));
  const std::vector<std::string> path = absl::StrSplit(key, '.');
  if (equals == std::string_view::npos || path.size() > kMaxYamlDepth ||
      std::ranges::any_of(path, &std::string::empty)) {
    throw kCommandLine.Refuse(Quoted(assignment), " is not KEY=VALUE, such as optimizer.lr=1e-4");
  }
  YamlNode::Entry* entry = &root;
  for (size_t depth = 0; depth < path.size(); ++depth) {
    const auto copy = std::make_shared<YamlNode>(*entry->value);
    entry->value = copy;
    entry = &ChildToReplace(*copy, path, depth);
  }
  entry->place = kCommandLine;
  entry->value = ParseOverrideValue(key, std::string(assignment.substr(equals + 1)));
}

}  // namespace lockstep
