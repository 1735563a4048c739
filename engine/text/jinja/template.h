#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "engine/text/jinja/value.h"

namespace lockstep::jinja {

struct Context;

// The part of Jinja that chat templates are written in. What it does not know it refuses, with
// kBadInput: a tag when it is read, and a filter or function when it is reached.
class Template {
 public:
  explicit Template(std::string_view source);

  // `today` is as YYYY-MM-DD. Any thread may call it.
  std::string Render(std::map<std::string, Value> variables, const std::string& today) const;

  enum class Flow : uint8_t { kOn, kBreak, kContinue };
  using Statement = std::function<Flow(Context&)>;

 private:
  Statement body_;
};

}  // namespace lockstep::jinja
