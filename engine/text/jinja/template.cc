#include "engine/text/jinja/template.h"

#include <algorithm>
#include <utility>

#include "engine/text/jinja/expression.h"

namespace lockstep::jinja {
namespace {

using Flow = Template::Flow;
using Statement = Template::Statement;

Statement Printing(Expression value) {
  return [value = std::move(value)](Context& c) {
    c.output += value(c).Printed();
    if (c.output.size() > kLongestText)
      throw BadInput("it prints over ", kLongestText >> 20, " MiB");
    return Flow::kOn;
  };
}

struct Loop {
  std::vector<std::string> names;
  Expression list;
  Expression condition;  // Optional, as is `otherwise`.
  Statement body;
  Statement otherwise;

  // Each turn has a scope of its own.
  void Enter(const Value& element, Context& c) const {
    constexpr int64_t kMostTurns = 1'000'000;
    if (++c.turns > kMostTurns) throw BadInput("its loops take over ", kMostTurns, " turns");
    std::map<std::string, Value>& scope = c.scopes.emplace_back();
    for (size_t i = 0; i < names.size(); ++i)
      scope[names[i]] = names.size() == 1 ? element : element.At(i);
  }

  static Json Progress(const std::vector<Value>& elements, size_t i) {
    const size_t left = elements.size() - i;
    return {{"index", i + 1},           {"index0", i},     {"revindex", left},
            {"revindex0", left - 1},    {"first", i == 0}, {"last", left == 1},
            {"length", elements.size()}};
  }

  Flow operator()(Context& c) const {
    std::vector<Value> elements = list(c).Elements();
    c.CountParts(elements.size());
    std::erase_if(elements, [&](const Value& element) {
      if (!condition) return false;
      Enter(element, c);
      const bool is_kept = condition(c).IsTrue();
      c.scopes.pop_back();
      return !is_kept;
    });
    Flow flow = Flow::kOn;
    for (size_t i = 0; i < elements.size() && flow != Flow::kBreak; ++i) {
      Enter(elements[i], c);
      c.scopes.back()["loop"] = Progress(elements, i);
      flow = body(c);
      c.scopes.pop_back();
    }
    return elements.empty() && otherwise ? otherwise(c) : Flow::kOn;
  }
};

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : lexer_(source) {}

  // Up to the name of a tag that is one of those, or with none, to the end.
  Statement Block(const std::vector<std::string_view>& enders) {
    constexpr int kDeepest = 64;
    if (++depth_ > kDeepest) throw BadInput("its blocks nest over ", kDeepest, " deep");
    std::vector<Statement> statements;
    while (!enders.empty() || lexer_.Peek().kind != Token::Kind::kEnd) {
      if (lexer_.Peek().kind == Token::Kind::kData) {
        statements.push_back(
            Printing([text = Value(lexer_.Take().text)](Context&) { return text; }));
      } else if (lexer_.Accept("{{")) {
        statements.push_back(Printing(ParseExpression(lexer_)));
        lexer_.Expect("}}");
      } else {
        lexer_.Expect("{%");
        if (std::ranges::any_of(enders, [&](auto ender) { return lexer_.Sees(ender); })) break;
        statements.push_back(Tag(lexer_.TakeName()));
        lexer_.Expect("%}");
      }
    }
    --depth_;
    return [statements = std::move(statements)](Context& c) {
      c.CountParts(statements.size());
      for (const Statement& statement : statements) {
        if (const Flow flow = statement(c); flow != Flow::kOn) return flow;
      }
      return Flow::kOn;
    };
  }

 private:
  // Each of these stops before its last %}.
  Statement Tag(const std::string& name) {
    if (name == "if") return Choice();
    if (name == "for") return Repetition();
    if (name == "set") return Assignment();
    if (name == "generation") return BodyUpTo("endgeneration");
    if (name != "break" && name != "continue") throw Unsupported("tag", name);
    return [flow = name == "break" ? Flow::kBreak : Flow::kContinue](Context&) { return flow; };
  }

  Statement Body(const std::vector<std::string_view>& enders) {
    lexer_.Expect("%}");
    return Block(enders);
  }

  Statement BodyUpTo(std::string_view ender) {
    Statement body = Body({ender});
    lexer_.Take();
    return body;
  }

  Statement Choice() {
    std::vector<std::pair<Expression, Statement>> branches;
    do {
      Expression condition = ParseExpression(lexer_);
      branches.emplace_back(std::move(condition), Body({"elif", "else", "endif"}));
    } while (lexer_.Accept("elif"));
    if (lexer_.Take().text == "else") branches.emplace_back(nullptr, BodyUpTo("endif"));
    return [branches = std::move(branches)](Context& c) {
      for (const auto& [condition, body] : branches) {
        if (!condition || condition(c).IsTrue()) return body(c);
      }
      return Flow::kOn;
    };
  }

  Statement Repetition() {
    Loop loop;
    do {
      loop.names.push_back(lexer_.TakeName());
    } while (lexer_.Accept(","));
    lexer_.Expect("in");
    loop.list = ParseExpression(lexer_, /*conditional=*/false);
    if (lexer_.Accept("if")) loop.condition = ParseExpression(lexer_);
    loop.body = Body({"else", "endfor"});
    if (lexer_.Take().text == "else") loop.otherwise = BodyUpTo("endfor");
    return loop;
  }

  // Values never change, so a namespace is replaced in the scope that has it.
  Statement Assignment() {
    const std::string name = lexer_.TakeName();
    const std::string member = lexer_.Accept(".") ? lexer_.TakeName() : "";
    lexer_.Expect("=");
    return [name, member, expression = ParseExpression(lexer_)](Context& c) {
      const Value value = expression(c);
      Value* target = member.empty() ? &c.scopes.back()[name] : c.Find(name);
      if (member.empty()) {
        *target = value;
        return Flow::kOn;
      }
      if (target == nullptr || !target->is(&Json::is_object))
        throw BadInput("it sets a member of ", name, ", which is no namespace");
      Json object = target->json();
      object[member] = Nested(value);
      *target = c.Count(std::move(object));
      return Flow::kOn;
    };
  }

  Lexer lexer_;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source) {
  constexpr size_t kLongestSource = size_t{256} << 10;
  if (source.size() > kLongestSource) throw BadInput("it has over ", kLongestSource >> 10, " KiB");
  // A loop does not have them, and they would pass for undefined.
  for (const std::string_view member : {"loop.previtem", "loop.nextitem"}) {
    if (source.find(member) != std::string_view::npos) throw Unsupported("variable", member);
  }
  body_ = StatementParser(source).Block({});
}

std::string Template::Render(std::map<std::string, Value> variables,
                             const std::string& today) const {
  variables["strftime_now"] = true;  // Templates ask whether it is defined.
  Context context = {{std::move(variables)}, today};
  body_(context);
  return std::move(context.output);
}

}  // namespace lockstep::jinja
