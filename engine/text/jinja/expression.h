#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/text/jinja/lexer.h"
#include "engine/text/jinja/value.h"

namespace lockstep::jinja {

// One rendering.
struct Context {
  std::vector<std::map<std::string, Value>> scopes;  // The innermost last.
  std::string today;
  std::string output;
  int64_t turns = 0;  // Of all loops.

  Value* Find(const std::string& name);
};

using Expression = std::function<Value(Context&)>;

// Without `conditional`, an `if` ends the expression.
Expression ParseExpression(Lexer& lexer, bool conditional = true);

}  // namespace lockstep::jinja
