#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "engine/graph/text.h"
#include "engine/graph/verifier.h"
#include "engine/ops/registry.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// The words, quoted strings and punctuation marks of one line. Commas only separate.
class Tokens {
 public:
  explicit Tokens(std::string_view line) {
    constexpr std::string_view kSeparators = " \t\r,";
    constexpr std::string_view kWordEnds = " \t\r,=:@[]{}\"";
    size_t begin = 0;
    while ((begin = line.find_first_not_of(kSeparators, begin)) != std::string_view::npos) {
      size_t end = std::max(line.find_first_of(kWordEnds, begin), begin + 1);
      if (line[begin] == '"') {
        while (end < line.size() && line[end] != '"') end += line[end] == '\\' ? 2 : 1;
        if (end++ >= line.size()) throw BadInput("a string is not closed");
      }
      tokens_.push_back(line.substr(begin, end - begin));
      begin = end;
    }
  }

  // Empty past the end.
  std::string_view Peek(size_t ahead = 0) const {
    return next_ + ahead < tokens_.size() ? tokens_[next_ + ahead] : std::string_view();
  }
  bool done() const { return Peek().empty(); }

  std::string_view Take() {
    if (done()) throw BadInput("the line ends early");
    return tokens_[next_++];
  }
  bool Accept(std::string_view token) {
    if (Peek() != token) return false;
    ++next_;
    return true;
  }
  void Expect(std::string_view token) {
    if (!Accept(token)) throw BadInput("expected \"", token, "\", not \"", Peek(), "\"");
  }

  int64_t TakeInteger() {
    int64_t value = 0;
    const std::string_view token = Take();
    if (!absl::SimpleAtoi(token, &value)) throw BadInput("\"", token, "\" is not an integer");
    return value;
  }
  std::vector<int64_t> TakeIntegers() {
    std::vector<int64_t> values;
    for (Expect("["); !Accept("]");) values.push_back(TakeInteger());
    return values;
  }
  std::string TakeString() {
    std::string text;
    const std::string_view token = Take();
    if (token[0] != '"' || !absl::CUnescape(token.substr(1, token.size() - 2), &text)) {
      throw BadInput(token, " is not a string");
    }
    return text;
  }

 private:
  std::vector<std::string_view> tokens_;
  size_t next_ = 0;
};

Attribute TakeAttribute(Tokens& tokens) {
  if (tokens.Peek() == "[") return tokens.TakeIntegers();
  if (tokens.Peek().starts_with('"')) return tokens.TakeString();
  const std::string_view token = tokens.Take();
  if (int64_t integer = 0; absl::SimpleAtoi(token, &integer)) return integer;
  if (double real = 0; absl::SimpleAtod(token, &real)) return real;
  throw BadInput("\"", token, "\" is not a number, a list or a string");
}

Placement TakePlacement(Tokens& tokens) {
  Placement placement;
  if (!tokens.Accept("{")) return placement;
  if (tokens.Accept("partial")) {
    placement = Placement::Partial();
  } else {
    tokens.Expect("shard");
    placement = Placement::Sharded(static_cast<int>(tokens.TakeInteger()));
    if (tokens.Accept("bounds") && tokens.Accept("="))
      placement.bounds = Bounds::Of(tokens.TakeIntegers());
    if (tokens.Accept("outer") && tokens.Accept("=")) placement.outer = tokens.TakeInteger();
  }
  tokens.Expect("}");
  return placement;
}

Value TakeValue(Tokens& tokens) {
  const std::string_view name = tokens.Take();
  const std::optional<DType> dtype = ParseDType(name);
  if (!dtype) throw BadInput("unknown type \"", name, "\"");
  return {{*dtype, tokens.TakeIntegers()}, TakePlacement(tokens)};
}

class GraphParser {
 public:
  void ParseLine(Tokens tokens) {
    if (tokens.done()) return;
    if (tokens.Peek(1) != "=" && tokens.Accept("output")) {
      const std::string_view name = tokens.Take();
      graph_.outputs.push_back(
          {std::string(name), Find(tokens.Accept("=") ? tokens.Take() : name)});
    } else {
      ParseDefinition(tokens);
    }
    if (!tokens.done()) throw BadInput("unexpected \"", tokens.Peek(), "\"");
  }

  Graph Finish() { return Verified(std::move(graph_), "its text"); }

 private:
  ValueId Find(std::string_view name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) throw BadInput(name, " is not defined");
    return found->second;
  }

  void ParseDefinition(Tokens& tokens) {
    std::vector<std::string_view> names = {tokens.Take()};
    while (!tokens.Accept("=")) names.push_back(tokens.Take());
    const std::vector<ValueId> ids =
        tokens.Accept("input")
            ? std::vector{graph_.AddInput(std::string(names[0]), TakeValue(tokens))}
            : ParseNode(tokens);
    if (names.size() != ids.size())
      throw BadInput(names.size(), " names for ", ids.size(), " values");
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!ids_.emplace(names[i], ids[i]).second) throw BadInput(names[i], " is defined twice");
    }
  }

  std::vector<ValueId> ParseNode(Tokens& tokens) {
    const OpDef& op = FindOp(tokens.Take());
    std::vector<ValueId> inputs;
    Attributes attributes;
    while (!tokens.done() && tokens.Peek() != ":" && tokens.Peek() != "@") {
      const std::string_view name = tokens.Take();
      if (tokens.Accept("=")) {
        attributes.Set(name, TakeAttribute(tokens));
      } else {
        inputs.push_back(Find(name));
      }
    }
    std::vector<ValueId> outputs = graph_.AddNode(op, std::move(inputs), std::move(attributes));
    if (tokens.Accept(":")) {
      for (ValueId output : outputs) graph_.values[output] = TakeValue(tokens);
    }
    if (tokens.Accept("@")) graph_.nodes.back().scope = tokens.TakeString();
    if (const bool backward = tokens.Accept("backward"); backward || tokens.Accept("forward"))
      graph_.nodes.back().section = {static_cast<int>(tokens.TakeInteger()), backward};
    return outputs;
  }

  Graph graph_;
  std::map<std::string_view, ValueId> ids_;
};

}  // namespace

Graph ParseGraph(std::string_view text) {
  GraphParser parser;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    try {
      parser.ParseLine(Tokens(line));
    } catch (const Error& error) {
      throw BadInput("line ", number, " of the graph: ", error.what());
    }
  }
  return parser.Finish();
}

}  // namespace lockstep
