#include "scheduler/job/yaml_tree.h"

#include <algorithm>
#include <optional>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "utf8_validity.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace lockstep {
namespace {

constexpr std::string_view kMergeKey = "<<";

bool IsUtf16(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
         (text.size() > 1 && (text[0] == '\0') != (text[1] == '\0'));
}

// Text from a web page has no-break spaces. Those that lay out a line, up to where its value
// starts, become spaces.
std::string WithPlainSpacing(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string result;
  bool in_layout = true;
  while (!text.empty()) {
    const char last = result.empty() ? '\n' : result.back();
    const bool spacing = in_layout && text.starts_with(kNoBreakSpace) &&
                         (absl::ascii_isspace(last) || last == ':' || last == '-');
    const char next = spacing ? ' ' : text.front();
    text.remove_prefix(spacing ? kNoBreakSpace.size() : 1);
    const bool names = absl::ascii_isalnum(next) || absl::StrContains(" _-:", next);
    in_layout = next == '\n' || (in_layout && names);
    result += next;
  }
  return result;
}

// Works round three faults of yaml-cpp. It does not take a lone CR for a line's end. It refuses a
// tab before a comment or on a blank line. And it lets an unclosed quote swallow the rest of a file
// that ends with a newline, so this one ends with a comment.
std::string ForParser(const std::string& text) {
  if (IsUtf16(text)) return text;
  std::string source =
      WithPlainSpacing(absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}})) + "\n#";
  for (auto line = source.begin(); line != source.end();) {
    const auto word = std::find_if_not(line, source.end(), absl::ascii_isblank);
    if (*word == '\n' || *word == '#') std::fill(line, word, ' ');
    line = std::find(word, source.end(), '\n');
    if (line != source.end()) ++line;
  }
  return source;
}

// The lines of a document, to explain what the parser would misread or only call illegal.
class SourceLines {
 public:
  SourceLines(std::string text, std::string_view file) : file_(file) {
    // In UTF-16, dropping the zero bytes leaves ASCII, which is all that is looked at here.
    const bool wide = IsUtf16(text);
    if (wide) std::erase(text, '\0');
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      const size_t indent = line.find_first_not_of(" \t");
      tabbed_.push_back(line.substr(0, indent).find('\t') != std::string_view::npos);
      if (!wide) RefuseBinary(line);
      if (line.starts_with("```")) {
        throw Place{file_, static_cast<int>(tabbed_.size()), 1}.Refuse(
            "this line is Markdown's code fence, not YAML. Remove it");
      }
    }
  }

  Place At(const YAML::Mark& mark) const { return {file_, mark.line + 1, mark.column + 1}; }

  void RefuseTab(const Place& place) const {
    const auto index = static_cast<size_t>(place.line - 1);
    if (index < tabbed_.size() && tabbed_[index]) {
      throw place.Refuse("this line is indented with a tab. YAML needs spaces");
    }
  }

 private:
  void RefuseBinary(std::string_view line) const {
    for (size_t i = 0; i < line.size(); ++i) {
      if (!absl::ascii_iscntrl(line[i]) || absl::ascii_isspace(line[i])) continue;
      const Place place{file_, static_cast<int>(tabbed_.size()), static_cast<int>(i + 1)};
      throw place.Refuse("the byte ", Quoted(line.substr(i, 1)), " is not text. A job is YAML");
    }
  }

  std::string_view file_;
  std::vector<bool> tabbed_;
};

// Builds from events, not from YAML::Node, to see duplicate keys and count what aliases cost.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const SourceLines& lines) : lines_(lines) {}

  const std::optional<YamlNode::Entry>& root() const { return root_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // The parser answers a stray comma with empty documents forever.
    if (std::exchange(document_start_, mark.pos) == mark.pos) {
      throw lines_.At(mark).Refuse("this is not valid YAML: unexpected punctuation");
    }
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (open_.empty()) return;  // An empty document, as a last `---` makes.
    Start(YamlNode::Kind::kNull, mark, "", anchor);
    Finish();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Start(YamlNode::Kind::kScalar, mark, tag, anchor).node.text = value;
    bytes_ += value.size();
    Finish();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Place place = lines_.At(mark);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw place.Refuse("this alias is inside its own anchor");
    bytes_ += found->second.bytes;
    if (bytes_ > kMaxYamlBytes) throw place.Refuse("aliases expand the job past 1 MiB, the limit");
    CheckDepth(found->second.depth, place);
    Add(found->second, place);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    Start(YamlNode::Kind::kList, mark, tag, anchor).block = style == YAML::EmitterStyle::Block;
  }
  void OnSequenceEnd() override { Finish(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    Start(YamlNode::Kind::kMap, mark, tag, anchor).block = style == YAML::EmitterStyle::Block;
  }
  void OnMapEnd() override { Finish(); }

 private:
  struct Built {
    std::shared_ptr<const YamlNode> node;
    size_t bytes = 0;  // With aliases expanded.
    size_t depth = 0;
  };

  struct Open {
    YamlNode node;
    Place place;
    YAML::anchor_t anchor = YAML::NullAnchor;
    size_t bytes_before = 0;
    size_t depth = 0;
    bool block = false;
    bool awaits_value = false;
    std::unordered_map<std::string, int> key_lines;
  };

  static void CheckTag(std::string_view tag, const Place& place) {
    if (tag.empty() || tag == "?" || tag == "!") return;
    for (const std::string_view type : {"str", "int", "float", "bool", "seq", "map", "merge"}) {
      if (tag == absl::StrCat("tag:yaml.org,2002:", type)) return;
    }
    throw place.Refuse("the tag ", Quoted(tag), " is not supported. Write a plain value");
  }

  void CheckDepth(size_t more, const Place& place) const {
    if (open_.size() + more > kMaxYamlDepth) {
      throw place.Refuse("the job is nested more than ", kMaxYamlDepth, " deep, the limit");
    }
  }

  Open& Start(YamlNode::Kind kind, const YAML::Mark& mark, std::string_view tag,
              YAML::anchor_t anchor) {
    const Place place = lines_.At(mark);
    if (root_) throw place.Refuse("a second YAML document starts here. A job is one document");
    const size_t depth = kind == YamlNode::Kind::kList || kind == YamlNode::Kind::kMap ? 1 : 0;
    CheckTag(tag, place);
    CheckDepth(depth, place);
    open_.push_back({{.kind = kind}, place, anchor, bytes_++, depth});
    return open_.back();
  }

  void Finish() {
    Open done = std::move(open_.back());
    open_.pop_back();
    if (done.key_lines.contains(std::string(kMergeKey))) Merge(done);
    const Built built{std::make_shared<const YamlNode>(std::move(done.node)),
                      bytes_ - done.bytes_before, done.depth};
    if (done.anchor != YAML::NullAnchor) anchors_[done.anchor] = built;
    Add(built, done.place);
  }

  void Add(const Built& child, const Place& place) {
    if (open_.empty()) {
      root_ = {"", place, child.node};
      return;
    }
    Open& parent = open_.back();
    parent.depth = std::max(parent.depth, child.depth + 1);
    if (parent.node.kind == YamlNode::Kind::kList) {
      parent.node.entries.push_back({"", place, child.node});
    } else if (std::exchange(parent.awaits_value, !parent.awaits_value)) {
      parent.node.entries.back().value = child.node;
    } else {
      AddKey(parent, *child.node, place);
    }
    if (parent.block && child.node->kind != YamlNode::Kind::kNull) lines_.RefuseTab(place);
  }

  static void AddKey(Open& map, const YamlNode& key, const Place& place) {
    if (key.kind != YamlNode::Kind::kScalar) {
      throw place.Refuse("a key must be a name, not ", key.Describe());
    }
    const auto [first, added] = map.key_lines.emplace(key.text, place.line);
    if (!added) {
      throw place.Refuse("duplicate key ", Quoted(key.text), ", first set on line ", first->second,
                         ". Keep one of them");
    }
    map.node.entries.push_back({key.text, place, nullptr});
  }

  // The map's own keys win, and then those of earlier maps.
  static void Merge(Open& map) {
    const YamlNode::Entry merge = *map.node.Find(kMergeKey);
    std::erase_if(map.node.entries, [](const auto& entry) { return entry.key == kMergeKey; });
    const bool several = merge.value->kind == YamlNode::Kind::kList;
    for (const auto& source : several ? merge.value->entries : std::vector{merge}) {
      if (source.value->kind != YamlNode::Kind::kMap) {
        throw source.place.Refuse("\"<<\" merges maps, not ", source.value->Describe());
      }
      for (const YamlNode::Entry& entry : source.value->entries) {
        if (map.key_lines.emplace(entry.key, 0).second) map.node.entries.push_back(entry);
      }
    }
  }

  const SourceLines& lines_;
  std::vector<Open> open_;
  std::unordered_map<YAML::anchor_t, Built> anchors_;
  std::optional<YamlNode::Entry> root_;
  size_t bytes_ = 0;
  int document_start_ = -1;
};

// What to do about the parser's errors that people meet most.
std::string_view AdviceFor(std::string_view message) {
  if (message.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR) ||
      message == YAML::ErrorMsg::ALIAS_NOT_FOUND) {
    return ". Put a glob that starts with * in quotes";
  }
  if (message == YAML::ErrorMsg::END_OF_MAP || message == YAML::ErrorMsg::MAP_VALUE) {
    return ". Check the indentation, and the colons on this line and the one before";
  }
  if (message == YAML::ErrorMsg::END_OF_MAP_FLOW || message == YAML::ErrorMsg::END_OF_SEQ_FLOW) {
    return ". Close the bracket, and put any value with ${...} inside brackets in quotes";
  }
  return message == YAML::ErrorMsg::EOF_IN_SCALAR ? ". A quote above is never closed" : "";
}

}  // namespace

std::string Place::ToString() const {
  if (on_command_line()) return "command line";
  return line == 0 ? std::string(file) : absl::StrCat(file, ":", line, ":", column);
}

const YamlNode::Entry* YamlNode::Find(std::string_view key) const {
  const auto found = std::ranges::find(entries, key, &Entry::key);
  return found == entries.end() ? nullptr : &*found;
}

std::string YamlNode::Describe() const {
  if (kind == Kind::kScalar) return Quoted(text);
  if (kind == Kind::kList) return absl::StrCat("a list of ", entries.size());
  return kind == Kind::kMap ? "a map" : "null";
}

YamlNode::Entry ParseYaml(const std::string& text, std::string_view file) {
  if (text.size() > kMaxYamlBytes) throw Place{file}.Refuse("the job is over 1 MiB, the limit");
  const std::string source = ForParser(text);
  const SourceLines lines(source, file);
  TreeBuilder builder(lines);
  try {
    std::istringstream stream(source);
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const Place place = lines.At(error.mark);
    lines.RefuseTab(place);
    throw place.Refuse("this is not valid YAML: ", absl::CHexEscape(error.msg),
                       AdviceFor(error.msg));
  }
  return builder.root().value_or(YamlNode::Entry{"", {file}, std::make_shared<const YamlNode>()});
}

std::string Quoted(std::string_view text) {
  constexpr size_t kShown = 200;
  std::string_view shown = text.substr(0, kShown);
  const bool utf8 = utf8_range::IsStructurallyValid(text);
  if (utf8) shown = shown.substr(0, utf8_range::SpanStructurallyValid(shown));
  return absl::StrCat("\"", utf8 ? absl::Utf8SafeCHexEscape(shown) : absl::CHexEscape(shown),
                      text.size() > kShown ? "...\"" : "\"");
}

}  // namespace lockstep
