#include "engine/text/jinja/expression.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"

namespace lockstep::jinja {
namespace {

using Call = std::function<Arguments(Context&)>;

Expression Constant(Value value) {
  return [value = std::move(value)](Context&) { return value; };
}

Expression Negation(Expression inner) {
  return [inner = std::move(inner)](Context& c) -> Value { return !inner(c).IsTrue(); };
}

Expression Operation(std::string_view op, Expression a, Expression b) {
  return [op, a = std::move(a), b = std::move(b)](Context& c) {
    const Value left = a(c);
    if (op == "and" || op == "or") return left.IsTrue() == (op == "or") ? left : b(c);
    return c.Count(Operate(op, c.Count(left), c.Count(b(c))));
  };
}

class ExpressionParser {
 public:
  explicit ExpressionParser(Lexer& lexer) : lexer_(lexer) {}

  int parts() const { return parts_; }

  Expression Conditional() {
    Expression then = Binary(0);
    if (!lexer_.Accept("if")) return then;
    Expression condition = Binary(0);
    Expression otherwise = lexer_.Accept("else") ? Conditional() : Constant({});
    return [then = std::move(then), condition = std::move(condition),
            otherwise = std::move(otherwise)](Context& c) {
      return condition(c).IsTrue() ? then(c) : otherwise(c);
    };
  }

  Expression Binary(size_t level) {
    static const std::array<std::vector<std::string_view>, 6> kLoosestFirst = {
        {{"or"},
         {"and"},
         {"==", "!=", "<", "<=", ">", ">=", "in"},
         {"+", "-"},
         {"~"},
         {"*", "/", "//", "%"}}};
    constexpr size_t kComparisons = 2;
    if (level == kLoosestFirst.size()) return Filtered();
    if (level == kComparisons && Accept("not")) return Negation(Binary(level));
    Expression left = Binary(level + 1);
    for (bool is_first = true;; is_first = false) {
      const bool negates = level == kComparisons && lexer_.Sees("in", 1) && Accept("not");
      const auto op =
          std::ranges::find_if(kLoosestFirst[level], [&](auto one) { return Accept(one); });
      if (op == kLoosestFirst[level].end()) return left;
      if (level == kComparisons && !is_first) throw Unsupported("chain of comparisons", *op);
      left = Operation(*op, std::move(left), Binary(level + 1));
      if (negates) left = Negation(std::move(left));
    }
  }

 private:
  // Both parsing and running recurse, at most once for each part.
  void CountPart() {
    constexpr int kMostParts = 300;
    if (++parts_ > kMostParts) throw BadInput("an expression has over ", kMostParts, " parts");
  }

  bool Accept(std::string_view word) {
    if (lexer_.Sees(word)) CountPart();
    return lexer_.Accept(word);
  }

  // Up to the closing bracket, with commas between.
  void Each(std::string_view closer, const std::function<void()>& parse) {
    while (!lexer_.Accept(closer)) {
      parse();
      if (!lexer_.Sees(closer)) lexer_.Expect(",");
    }
  }

  Call ArgumentsIfAny() {
    std::vector<std::pair<std::string, Expression>> given;
    if (Accept("(")) {
      Each(")", [&] {
        const std::string name = lexer_.Sees("=", 1) ? lexer_.TakeName() : "";
        if (!name.empty()) lexer_.Expect("=");
        given.emplace_back(name, Conditional());
      });
    }
    return [given = std::move(given)](Context& c) {
      Arguments arguments;
      for (const auto& [name, value] : given)
        (name.empty() ? arguments.positional.emplace_back() : arguments.named[name]) =
            c.Count(value(c));
      return arguments;
    };
  }

  Expression Filtered() {
    Expression value = Accept("-") ? Operation("-", Constant(0), Postfixed()) : Postfixed();
    for (bool is_test = false; Accept("|") || (is_test = Accept("is")); is_test = false) {
      const bool negates = is_test && Accept("not");
      std::string name = lexer_.TakeName();
      value = [is_test, negates, name = std::move(name), value = std::move(value),
               call = ArgumentsIfAny()](Context& c) {
        const Value given = value(c);
        if (is_test) return Value(Test(name, given, call(c)) != negates);
        // Templates ask for the number of messages in every turn.
        if (name != "length" || given.is(&Json::is_string)) c.Count(given);
        if (given.is(&Json::is_string) && WalksCharacters(name)) c.CountParts(given.text().size());
        return c.Count(Filter(name, given, call(c)));
      };
    }
    return value;
  }

  Expression Postfixed() {
    for (Expression value = Primary();;) {
      if (Accept("[")) {
        value = Subscripted(std::move(value));
      } else if (!Accept(".")) {
        return value;
      } else if (std::string name = lexer_.TakeName(); lexer_.Sees("(")) {
        value = [name, value = std::move(value), call = ArgumentsIfAny()](Context& c) {
          return c.Count(Method(name, c.Count(value(c)), call(c)));
        };
      } else {
        value = [key = Value(name), value = std::move(value)](Context& c) {
          return value(c).At(key);
        };
      }
    }
  }

  Expression Subscripted(Expression value) {
    std::array<Expression, 3> parts = {Constant({}), Constant({}), Constant({})};
    size_t count = 0;
    do {
      if (!lexer_.Sees(":") && !lexer_.Sees("]")) parts[count] = Conditional();
    } while (++count < parts.size() && lexer_.Accept(":"));
    lexer_.Expect("]");
    return [value = std::move(value), parts = std::move(parts), count](Context& c) {
      const Value whole = value(c);
      if (count > 1 || whole.is(&Json::is_string)) c.Count(whole);
      if (count == 1) return whole.At(parts[0](c));
      if (whole.is(&Json::is_string)) c.CountParts(whole.text().size());
      return c.Count(whole.Slice(parts[0](c), parts[1](c), parts[2](c)));
    };
  }

  Expression List(std::string_view closer, std::vector<Expression> parts = {}) {
    Each(closer, [&] {
      parts.push_back(Conditional());
      if (closer != "}") return;
      lexer_.Expect(":");
      parts.push_back(Conditional());
    });
    return [parts = std::move(parts), is_object = closer == "}"](Context& c) -> Value {
      std::vector<Value> values;
      values.reserve(parts.size());
      for (const Expression& part : parts) values.push_back(part(c));
      Value list = c.Count(ListOf(values));
      if (!is_object) return list;
      Json object = Json::object();
      for (size_t i = 0; i < values.size(); i += 2) object[values[i].text()] = values[i + 1].json();
      return object;
    };
  }

  Expression Primary() {
    if (Accept("[")) return List("]");
    if (Accept("{")) return List("}");
    if (Accept("(")) {
      Expression inner = Conditional();
      if (lexer_.Accept(",")) return List(")", {std::move(inner)});
      lexer_.Expect(")");
      return inner;
    }
    CountPart();
    if (lexer_.Peek().kind == Token::Kind::kText) return Constant(lexer_.Take().text);
    if (int64_t number = 0; lexer_.Peek().kind == Token::Kind::kNumber &&
                            absl::SimpleAtoi(lexer_.Peek().text, &number)) {
      lexer_.Take();
      return Constant(number);
    }
    return Named(lexer_.TakeName());
  }

  Expression Named(const std::string& name) {
    if (name == "true" || name == "True") return Constant(true);
    if (name == "false" || name == "False") return Constant(false);
    if (name == "none" || name == "None") return Constant(nullptr);
    if (lexer_.Sees("(")) {
      return [name, call = ArgumentsIfAny()](Context& c) {
        return c.Count(Function(name, call(c), c.today));
      };
    }
    return [name](Context& c) {
      const Value* value = c.Find(name);
      return value != nullptr ? *value : Value();
    };
  }

  Lexer& lexer_;
  int parts_ = 0;
};

}  // namespace

Value* Context::Find(const std::string& name) {
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const auto found = scope->find(name); found != scope->end()) return &found->second;
  }
  return nullptr;
}

void Context::CountParts(size_t parts) {
  constexpr size_t kMostWork = size_t{1} << 30;  // In bytes of text.
  constexpr size_t kWorkOfPart = 128;
  work += parts * kWorkOfPart;
  if (work > kMostWork) throw BadInput("it takes too much work");
}

Value Context::Count(Value value) {
  work += value.Weight();
  CountParts(1);
  return value;
}

Expression ParseExpression(Lexer& lexer, bool conditional) {
  ExpressionParser parser(lexer);
  Expression expression = conditional ? parser.Conditional() : parser.Binary(0);
  return [expression = std::move(expression), parts = parser.parts()](Context& c) {
    c.CountParts(parts);
    return expression(c);
  };
}

}  // namespace lockstep::jinja
