#include <algorithm>
#include <array>
#include <ctime>

#include "absl/strings/str_split.h"
#include "engine/formats/stored_array.h"
#include "engine/text/jinja/value.h"
#include "engine/text/unicode.h"

namespace lockstep::jinja {
namespace {

// One that is not understood might change the text.
void AllowArguments(const std::string& name, const Arguments& arguments, size_t most,
                    std::string_view keyword = "") {
  for (const auto& [key, value] : arguments.named) {
    if (key != keyword) throw Unsupported("argument", key);
  }
  if (arguments.positional.size() > most) throw Unsupported("last argument of", name);
}

Value Stripped(const std::string& name, std::string_view text, const Value& characters) {
  const auto is_stripped = [&](char32_t c) {
    if (!characters.is(&Json::is_string)) return unicode::IsSpace(c) || (c >= 0x1C && c <= 0x1F);
    std::string one;
    unicode::Append(c, one);
    return characters.text().find(one) != std::string::npos;
  };
  if (name != "rstrip") text = unicode::StripFront(text, is_stripped);
  return std::string(name == "lstrip" ? text : unicode::StripBack(text, is_stripped));
}

Value Selected(const std::string& name, const Value& list, Arguments arguments) {
  const auto take = [&] {
    Value first = arguments.Get(0);
    if (!arguments.positional.empty()) arguments.positional.erase(arguments.positional.begin());
    return first;
  };
  const Value attribute = name.ends_with("attr") ? take() : Value();
  const Value test = take();
  std::vector<Value> kept = list.Elements();
  std::erase_if(kept, [&](const Value& element) {
    const Value tested = attribute.defined() ? element.At(attribute) : element;
    const bool passes = test.defined() ? Test(test.text(), tested, arguments) : tested.IsTrue();
    return passes == name.starts_with("reject");
  });
  return ListOf(kept);
}

Value Joined(const std::vector<Value>& parts, const std::string& separator) {
  std::string text;
  for (const Value& part : parts) {
    absl::StrAppend(&text, &part == &parts.front() ? "" : separator, part.Printed());
    if (text.size() > kLongestText) throw BadInput("it joins too long a text");
  }
  return text;
}

Value SplitText(const std::string& text, const Value& separator, const Value& most) {
  if (separator.text().empty()) throw BadInput("it splits at nothing");
  const auto splits = static_cast<int>(most.defined() && most.integer() >= 0
                                           ? std::min(most.integer(), kLongestList)
                                           : kLongestList);
  return std::vector<std::string>(absl::StrSplit(text, absl::MaxSplits(separator.text(), splits)));
}

Value TextMethod(const std::string& name, const std::string& text, const Arguments& arguments) {
  AllowArguments(name, arguments, name == "split" || name == "replace" ? 2 : 1);
  const Value first = arguments.Get(0);
  if (name == "strip" || name == "lstrip" || name == "rstrip") return Stripped(name, text, first);
  if (name == "lower") return unicode::Lower(text);
  if (name == "upper") return unicode::Upper(text);
  if (name == "startswith") return text.starts_with(first.text());
  if (name == "endswith") return text.ends_with(first.text());
  if (name == "split") return SplitText(text, first, arguments.Get(1));
  if (name == "replace")
    return Joined(SplitText(text, first, {}).Elements(), arguments.Get(1).text());
  throw Unsupported("method", name);
}

Value FormattedDate(const std::string& format, const std::string& today) {
  std::tm date = {};
  if (strptime(today.c_str(), "%Y-%m-%d", &date) == nullptr) throw BadInput("it needs data.date");
  std::array<char, 256> text{};
  return std::string(text.data(), std::strftime(text.data(), text.size(), format.c_str(), &date));
}

}  // namespace

Value Filter(const std::string& name, const Value& value, const Arguments& arguments) {
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return Selected(name, value, arguments);
  if (name == "trim") return TextMethod("strip", value.Printed(), arguments);
  if (name == "lower" || name == "upper" || name == "replace")
    return TextMethod(name, value.Printed(), arguments);
  if (name == "default" || name == "d") {
    AllowArguments(name, arguments, 2);
    return (arguments.Get(1).IsTrue() ? value.IsTrue() : value.defined()) ? value
                                                                          : arguments.Get(0);
  }
  if (name == "tojson") {
    AllowArguments(name, arguments, 0, "indent");
    const Value indent = arguments.Get(0, "indent");
    return Dumps(value.json(),
                 indent.is(&Json::is_number) ? std::optional(indent.integer()) : std::nullopt);
  }
  AllowArguments(name, arguments, name == "join" ? 1 : 0);
  if (name == "join") return Joined(value.Elements(), arguments.Get(0).Printed());
  if (name == "string" || name == "safe") return value.Printed();
  if (name == "items") return value.defined() ? Method(name, value, {}) : ListOf({});
  if (name == "list") return ListOf(value.Elements());
  if (name == "first" || name == "last")
    return ListOf(value.Elements()).At(name == "first" ? 0 : -1);
  if (name != "length" && name != "count") throw Unsupported("filter", name);
  if (value.is(&Json::is_structured)) return std::ssize(value.json());
  if (!value.is(&Json::is_string)) return std::ssize(value.Elements());
  return std::ssize(value.text()) - std::ranges::count_if(value.text(), unicode::Continues);
}

bool WalksCharacters(std::string_view filter) {
  return filter == "first" || filter == "last" || filter == "join" ||
         filter.starts_with("select") || filter.starts_with("reject");
}

bool Test(const std::string& name, const Value& value, const Arguments& arguments) {
  if (name == "defined" || name == "undefined") return value.defined() == (name == "defined");
  if (name == "none") return value.is(&Json::is_null);
  if (name == "string") return value.is(&Json::is_string);
  if (name == "mapping") return value.is(&Json::is_object);
  if (name == "boolean") return value.is(&Json::is_boolean);
  if (name == "integer") return value.is(&Json::is_number_integer);
  if (name == "number") return value.is(&Json::is_number) || value.is(&Json::is_boolean);
  if (name == "true" || name == "false")
    return value.is(&Json::is_boolean) && value.IsTrue() == (name == "true");
  if (name == "iterable" || name == "sequence")
    return !value.defined() || value.is(&Json::is_structured) || value.is(&Json::is_string);
  if (name == "even" || name == "odd") return (value.integer() % 2 == 0) == (name == "even");
  if (name == "equalto" || name == "eq") return Operate("==", value, arguments.Get(0)).IsTrue();
  throw Unsupported("test", name);
}

Value Method(const std::string& name, const Value& value, const Arguments& arguments) {
  if (!value.json().is_object()) return TextMethod(name, value.text(), arguments);
  if (name == "get") {
    Value found = value.At(arguments.Get(0));
    if (found.defined()) return found;
    return arguments.Get(1).defined() ? arguments.Get(1) : Value(nullptr);
  }
  if (name != "keys" && name != "values" && name != "items") throw Unsupported("method", name);
  std::vector<Value> parts = value.Elements();
  for (Value& key : parts) {
    if (name != "keys") key = name == "values" ? value.At(key) : ListOf({key, value.At(key)});
  }
  return ListOf(parts);
}

Value Function(const std::string& name, const Arguments& arguments, const std::string& today) {
  if (name == "raise_exception")
    throw BadInput("it refuses this: ", QuoteFileText(arguments.Get(0).Printed()));
  if (name == "strftime_now") return FormattedDate(arguments.Get(0).text(), today);
  if (name == "namespace" || name == "dict") {
    Json object = Json::object();
    for (const auto& [key, value] : arguments.named) object[key] = Nested(value);
    return object;
  }
  if (name != "range") throw Unsupported("function", name);
  const auto number = [&](size_t i) { return Operate("+", arguments.Get(i), 0).integer(); };
  const size_t given = arguments.positional.size();
  const int64_t end = number(given > 1 ? 1 : 0);
  const int64_t step = given > 2 ? number(2) : 1;
  Json list = Json::array();
  for (int64_t i = given > 1 ? number(0) : 0; step > 0 ? i < end : i > end; i += step) {
    if (std::ssize(list) == kLongestList)
      throw BadInput("a range has over ", kLongestList, " numbers");
    list.push_back(i);
  }
  return list;
}

}  // namespace lockstep::jinja
