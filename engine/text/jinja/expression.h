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
  size_t work = 0;

  Value* Find(const std::string& name);
  // Both throw once the rendering has done too much. Count passes on a value that is made or
  // walked.
  void CountParts(size_t parts);
  Value Count(Value value);
};

using Expression = std::function<Value(Context&)>;

// Without `conditional`, an `if` ends the expression.
Expression ParseExpression(Lexer& lexer, bool conditional = true);

}  // namespace lockstep::jinja
