#include "scheduler/job/value_reader.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "scheduler/job/scalars.h"
#include "utf8_validity.h"

namespace lockstep {
namespace {

using google::protobuf::Message;

bool InRange(double value, const proto::Key& key) {
  return !(key.has_min() && value < key.min()) && !(key.has_max() && value > key.max()) &&
         !(key.has_above() && value <= key.above()) && !(key.has_below() && value >= key.below());
}

bool IsAllowed(const std::string& text, const proto::Key& key) {
  return key.choices().empty() || std::ranges::count(key.choices(), text) > 0;
}

std::string DescribeRange(const proto::Key& key) {
  if (key.form() == proto::Key::BYTES)
    return key.min() > 1 ? " of at least " + ExactBytesText(key.min()) : "";
  const auto text = [&](double bound) {
    return key.form() == proto::Key::DURATION ? SecondsText(bound)
                                              : absl::StrFormat("%.15g", bound);
  };
  if (key.has_min() && key.has_max()) return " from " + text(key.min()) + " to " + text(key.max());
  std::string range;
  if (key.has_min()) range = " of at least " + text(key.min());
  if (key.has_above()) range = " above " + text(key.above());
  if (key.has_below()) range += " and below " + text(key.below());
  return range;
}

std::string DescribeType(const Field& field) {
  const proto::Key& key = KeyOf(field);
  if (key.choices_size() == 1) return key.choices(0);
  if (!key.choices().empty()) return "one of " + absl::StrJoin(key.choices(), ", ");
  if (key.form() == proto::Key::DURATION) return "a duration" + DescribeRange(key);
  if (key.form() == proto::Key::BYTES) return "a size" + DescribeRange(key) + ", such as 2GiB";
  if (key.form() == proto::Key::INTERVAL) return "a number of steps, or a duration such as 10m";
  if (key.form() == proto::Key::PATH_OR_NAME) return "a name or a path";
  if (key.form() != proto::Key::PLAIN) return "a path";
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return "true or false";
    case Field::CPPTYPE_STRING:
      return "text";
    case Field::CPPTYPE_DOUBLE:
      return "a finite number" + DescribeRange(key);
    default:
      if (key.has_max()) return "a whole number" + DescribeRange(key);
      return absl::StrCat("a whole number", DescribeRange(key), " and below 2^",
                          field.cpp_type() == Field::CPPTYPE_INT32 ? 31 : 63);
  }
}

// A hub's name has one slash at most.
bool IsMeantAsPath(const std::string& text, const std::string& resolved) {
  std::error_code ignored;
  return text.find_first_of("./~") == 0 || text.ends_with(".json") || text.ends_with('/') ||
         std::ranges::count(text, '/') > 1 || std::filesystem::is_directory(resolved, ignored);
}

template <typename T>
bool Put(Message& message, const Field& field, const T& value) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  using R = google::protobuf::Reflection;
  const bool list = field.is_repeated();
  if constexpr (std::is_same_v<T, bool>) {
    (reflection.*(list ? &R::AddBool : &R::SetBool))(&message, &field, value);
  } else if constexpr (std::is_same_v<T, int32_t>) {
    (reflection.*(list ? &R::AddInt32 : &R::SetInt32))(&message, &field, value);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    (reflection.*(list ? &R::AddInt64 : &R::SetInt64))(&message, &field, value);
  } else if constexpr (std::is_same_v<T, double>) {
    (reflection.*(list ? &R::AddDouble : &R::SetDouble))(&message, &field, value);
  } else if (list) {
    reflection.AddString(&message, &field, value);
  } else {
    reflection.SetString(&message, &field, value);
  }
  return true;
}

bool PutInteger(Message& message, const Field& field, const std::string& text) {
  const std::optional<int64_t> value = ParseInteger(text);
  if (!value || !InRange(static_cast<double>(*value), KeyOf(field)) ||
      !IsAllowed(absl::StrCat(*value), KeyOf(field))) {
    return false;
  }
  if (field.cpp_type() == Field::CPPTYPE_INT64) return Put(message, field, *value);
  return std::in_range<int32_t>(*value) && Put(message, field, static_cast<int32_t>(*value));
}

// Whether the text is a value of the field.
bool PutParsed(Message& message, const Field& field, const std::string& text) {
  const proto::Key& key = KeyOf(field);
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL: {
      const std::optional<bool> value = ParseBool(text);
      return value.has_value() && Put(message, field, *value);
    }
    case Field::CPPTYPE_DOUBLE: {
      auto value = key.form() == proto::Key::DURATION ? ParseSeconds(text) : ParseNumber(text);
      if (key.form() == proto::Key::BYTES) value = ParseBytes(text);
      return value && InRange(*value, key) && Put(message, field, *value);
    }
    case Field::CPPTYPE_STRING: {
      if (key.form() == proto::Key::INTERVAL && !ParseInterval(text)) return false;
      const std::string value = key.choices().empty() ? text : absl::AsciiStrToLower(text);
      return IsAllowed(value, key) && Put(message, field, value);
    }
    default:
      return PutInteger(message, field, text);
  }
}

}  // namespace

std::string Folders::Resolve(const std::string& path, const std::string& folder,
                             const Place& place) const {
  const std::string resolved = AbsolutePath(path, folder, place);
  return LiesIn(resolved, volume) ? resolved : AbsolutePath(path, volume, place);
}

void ReadValue(const YamlNode::Entry& entry, const std::string& key, const Field& field,
               const Folders& folders, Message& message) {
  const auto refuse = [&](const std::string& found) {
    return entry.place.Refuse(Quoted(key), " must be ", KeyOf(field).or_auto() ? "auto or " : "",
                              DescribeType(field), ", not ", found);
  };
  if (entry.value->kind != YamlNode::Kind::kScalar) throw refuse(entry.value->Describe());
  std::string text = ExpandVariables(entry.value->text, entry.place);
  if (text.empty()) throw refuse("empty");
  const proto::Key::Form form = KeyOf(field).form();
  const bool may_be_name = form == proto::Key::PATH_OR_NAME;
  if (form == proto::Key::INPUT_PATH || form == proto::Key::OUTPUT_PATH || may_be_name) {
    const bool by_job = form != proto::Key::OUTPUT_PATH && !entry.place.on_command_line();
    std::string path = folders.Resolve(text, by_job ? folders.job : folders.current, entry.place);
    if (!may_be_name || IsMeantAsPath(text, path)) text = std::move(path);
  }
  CheckText(text, key, entry.place);
  if (!PutParsed(message, field, text)) throw refuse(Quoted(text));
}

void CheckText(const std::string& text, const std::string& key, const Place& place) {
  if (!utf8_range::IsStructurallyValid(text)) {
    throw place.Refuse(Quoted(key), " is ", Quoted(text), ", which is not UTF-8");
  }
  // A line break at the end is nearly always the stray one of a YAML block.
  const auto is_refused = [](char c) { return absl::ascii_iscntrl(c) && c != '\n' && c != '\t'; };
  if (std::ranges::any_of(text, is_refused) || text.ends_with('\n')) {
    throw place.Refuse(Quoted(key), " is ", Quoted(text), ", which holds a control character");
  }
}

}  // namespace lockstep
