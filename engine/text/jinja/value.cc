#include "engine/text/jinja/value.h"

#include <algorithm>

#include "engine/formats/json.h"
#include "engine/formats/stored_array.h"
#include "engine/text/unicode.h"

namespace lockstep::jinja {
namespace {

size_t Weigh(const Json& json, int depth) {
  if (depth > 2 * kDeepestJson) throw BadInput("it makes a value that nests too deep");
  constexpr size_t kOfPart = 128;  // With the allocator's share.
  size_t weight = kOfPart + (json.is_string() ? json.get_ref<const std::string&>().size() : 0);
  if (!json.is_structured()) return weight;
  for (auto item = json.begin(); item != json.end(); ++item)
    weight += (json.is_object() ? item.key().size() : 0) + Weigh(*item, depth + 1);
  return weight;
}

void CheckWeight(size_t bytes) {
  if (bytes > kLongestText) throw BadInput("it makes a value of over ", kLongestText >> 20, " MiB");
}

bool Contains(const Value& whole, const Value& part) {
  if (whole.is(&Json::is_string)) return whole.text().find(part.text()) != std::string::npos;
  return part.defined() && std::ranges::any_of(whole.Elements(), [&](const Value& element) {
           return element.json() == part.json();
         });
}

Value CharacterAt(std::string_view text, int64_t index) {
  if (index < 0) index += std::ssize(text) - std::ranges::count_if(text, unicode::Continues);
  for (; index > 0 && !text.empty(); --index) unicode::TakeFirst(text);
  if (index < 0 || text.empty()) return {};
  std::string character;
  unicode::Append(unicode::TakeFirst(text), character);
  return character;
}

Value Arithmetic(std::string_view op, int64_t a, int64_t b) {
  constexpr int64_t kLargest = INT32_MAX;
  if (std::max(a, b) > kLargest || std::min(a, b) < -kLargest)
    throw BadInput("a number is too large");
  if (op == "+") return a + b;
  if (op == "-") return a - b;
  if (op == "*") return a * b;
  if (b == 0) throw BadInput("it divides by zero");
  if (op == "/") return static_cast<double>(a) / static_cast<double>(b);
  const int64_t remainder = (a % b + b) % b;
  return op == "%" ? remainder : (a - remainder) / b;
}

}  // namespace

Error Unsupported(std::string_view kind, std::string_view name) {
  return BadInput("it uses the ", kind, " ", QuoteFileText(name),
                  ", which Lockstep does not support");
}

const Json& Value::json() const {
  if (!defined()) throw BadInput("it uses a value that is not defined");
  return *json_;
}

const std::string& Value::text() const {
  if (!json().is_string()) throw BadInput("it needs text where there is ", json().type_name());
  return json_->get_ref<const std::string&>();
}

int64_t Value::integer() const {
  if (!json().is_number_integer())
    throw BadInput("it needs a whole number where there is ", json().type_name());
  return json_->get<int64_t>();
}

Value Value::Part(const Json& part) const {
  Value value;
  value.json_ = {json_, &part};
  return value;
}

size_t Value::Weight() const { return defined() ? Weigh(*json_, 0) : 0; }

bool Value::IsTrue() const {
  if (is(&Json::is_boolean)) return json_->get<bool>();
  if (is(&Json::is_number)) return *json_ != 0;
  return is(&Json::is_string) ? !text().empty() : defined() && !json_->empty();
}

std::string Value::Printed() const {
  if (!defined()) return "";
  if (json_->is_string()) return text();
  if (json_->is_null()) return "None";
  if (json_->is_boolean()) return IsTrue() ? "True" : "False";
  if (json_->is_number()) return json_->dump();
  throw BadInput("it prints an ", json_->type_name(), " as text");
}

std::vector<Value> Value::Elements() const {
  std::vector<Value> elements;
  if (!defined()) return elements;
  if (json_->is_structured()) {
    for (auto item = json_->begin(); item != json_->end(); ++item)
      elements.push_back(json_->is_array() ? Part(*item) : Value(item.key()));
    return elements;
  }
  if (std::ssize(text()) > kLongestList) throw BadInput("it walks over too long a text");
  for (std::string_view rest = text(); !rest.empty();) {
    std::string character;
    unicode::Append(unicode::TakeFirst(rest), character);
    elements.emplace_back(std::move(character));
  }
  return elements;
}

Value Value::At(const Value& key) const {
  if (json().is_object() && key.is(&Json::is_string)) {
    const auto found = json_->find(key.text());
    return found == json_->end() ? Value() : Part(*found);
  }
  if (!key.is(&Json::is_number_integer)) return {};
  if (json_->is_string()) return CharacterAt(text(), key.integer());
  const int64_t size = json_->is_array() ? std::ssize(*json_) : 0;
  const int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
  return index < 0 || index >= size ? Value() : Part((*json_)[index]);
}

Value Value::Slice(const Value& begin, const Value& end, const Value& step) const {
  const std::vector<Value> all = Elements();
  const int64_t size = std::ssize(all);
  const int64_t stride = step.defined() ? std::clamp(step.integer(), -size - 1, size + 1) : 1;
  if (stride == 0) throw BadInput("a slice has a step of 0");
  const int64_t lowest = stride < 0 ? -1 : 0;
  const auto bound = [&](const Value& given, bool is_low) {
    if (!given.is(&Json::is_number)) return is_low ? lowest : lowest + size;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, lowest + size);
  };
  std::vector<Value> taken;
  const int64_t last = bound(end, stride < 0);
  for (int64_t i = bound(begin, stride > 0); stride > 0 ? i < last : i > last; i += stride)
    taken.push_back(all[i]);
  return json().is_string() ? Filter("join", ListOf(taken), {}) : ListOf(taken);
}

Json Nested(const Value& value) {
  CheckWeight(Weigh(value.json(), 0) * 2);
  return value.json();
}

Value ListOf(const std::vector<Value>& values) {
  Json list = Json::array();
  size_t weight = 0;
  for (const Value& value : values) {
    CheckWeight(weight += Weigh(value.json(), 0));
    list.push_back(value.json());
  }
  return list;
}

Value Operate(std::string_view op, const Value& a, const Value& b) {
  if (op == "==" || op == "!=")
    return (a.defined() && b.defined() ? a.json() == b.json() : a.defined() == b.defined()) ==
           (op == "==");
  if (op == "in") return Contains(b, a);
  if (op == "~" || (op == "+" && a.is(&Json::is_string))) {
    std::string joined = a.Printed() + (op == "~" ? b.Printed() : b.text());
    CheckWeight(joined.size());
    return joined;
  }
  if (op == "+" && a.is(&Json::is_array) && b.is(&Json::is_array)) {
    std::vector<Value> both = a.Elements();
    std::ranges::move(b.Elements(), std::back_inserter(both));
    return ListOf(both);
  }
  if (op.front() != '<' && op.front() != '>') return Arithmetic(op, a.integer(), b.integer());
  if (!(a.json().is_number() && b.json().is_number()) &&
      !(a.json().is_string() && b.json().is_string()))
    throw BadInput("it compares ", a.json().type_name(), " with ", b.json().type_name());
  if (a.json() == b.json()) return op.ends_with('=');
  return (a.json() < b.json()) == (op.front() == '<');
}

std::string Dumps(const Json& json, std::optional<int64_t> indent, int depth) {
  if (!json.is_structured() || json.empty())
    return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  const auto line = [&](int level) {
    return indent ? "\n" + std::string(std::clamp<int64_t>(*indent, 0, 16) * level, ' ') : "";
  };
  std::string text = json.is_array() ? "[" : "{";
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (item != json.begin()) text += indent ? "," : ", ";
    text += line(depth + 1);
    if (json.is_object()) text += Dumps(item.key(), indent) + ": ";
    text += Dumps(*item, indent, depth + 1);
    CheckWeight(text.size());
  }
  return text + line(depth) + (json.is_array() ? "]" : "}");
}

Value Arguments::Get(size_t position, const std::string& name) const {
  if (position < positional.size()) return positional[position];
  return named.contains(name) ? named.at(name) : Value();
}

}  // namespace lockstep::jinja
