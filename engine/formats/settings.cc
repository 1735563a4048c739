#include "engine/formats/settings.h"

#include "engine/formats/json.h"

namespace lockstep {
namespace {

bool IsSize(const nlohmann::json& value, int64_t most) {
  return value.is_number_unsigned() && value >= 1 && value <= most;
}

}  // namespace

Settings::Settings(const std::string& path)
    : path_(path), json_(std::make_shared<nlohmann::json>(ReadJsonObject(path))) {}

const nlohmann::json* Settings::Find(const std::string& key) const {
  const auto found = json_->find(key);
  return found == json_->end() || found->is_null() ? nullptr : &*found;
}

Error Settings::Refusal(const std::string& key, std::string_view why) const {
  constexpr size_t kLongest = 80;
  const auto shown = [](const nlohmann::json& json) {
    return json.dump(-1, ' ', /*ensure_ascii=*/true).substr(0, kLongest);
  };
  return BadInput(path_, ": ", shown(prefix_ + key), " is ",
                  Has(key) ? shown(*Find(key)) : "missing", ", ", why);
}

bool Settings::Has(const std::string& key) const { return Find(key) != nullptr; }

std::vector<std::string> Settings::Keys() const {
  std::vector<std::string> keys;
  for (const auto& item : json_->items()) keys.push_back(item.key());
  return keys;
}

Settings Settings::Section(const std::string& key) const {
  const nlohmann::json* value = Find(key);
  if (value != nullptr && !value->is_object()) throw Refusal(key, "but must be an object");
  Settings section = *this;
  section.prefix_ += key + ".";
  section.json_ = value != nullptr ? std::shared_ptr<const nlohmann::json>(json_, value)
                                   : std::make_shared<nlohmann::json>(nlohmann::json::object());
  return section;
}

std::vector<std::string> Settings::Texts(const std::string& key) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return {};
  if (!value->is_array() || !std::ranges::all_of(*value, &nlohmann::json::is_string))
    throw Refusal(key, "but must be a list of texts");
  return *value;
}

int64_t Settings::Size(const std::string& key, int64_t fallback, int64_t most) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr ? fallback < 1 : !IsSize(*value, most))
    throw Refusal(key, absl::StrCat("but must be a whole number from 1 to ", most));
  return value == nullptr ? fallback : value->get<int64_t>();
}

std::vector<int64_t> Settings::Sizes(const std::string& key, int64_t most) const {
  constexpr size_t kLongest = 16;
  const nlohmann::json* value = Find(key);
  if (value == nullptr || !value->is_array() || value->empty() || value->size() > kLongest ||
      !std::ranges::all_of(*value, [&](const auto& one) { return IsSize(one, most); })) {
    throw Refusal(key, absl::StrCat("but must be a short list of whole numbers from 1 to ", most));
  }
  return *value;
}

std::optional<int64_t> Settings::Index(const std::string& key, int64_t count) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number_integer() || value->get<int64_t>() < -count ||
      value->get<int64_t>() >= count)
    throw Refusal(key, absl::StrCat("but must be a whole number below ", count));
  return (value->get<int64_t>() + count) % count;
}

double Settings::Positive(const std::string& key, double fallback) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr ? fallback <= 0 : !value->is_number() || *value <= 0)
    throw Refusal(key, "but must be a number above 0");
  return value == nullptr ? fallback : value->get<double>();
}

double Settings::Rate(const std::string& key, double fallback) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return fallback;
  if (!value->is_number() || *value < 0 || *value >= 1)
    throw Refusal(key, "but must be a number from 0 to below 1");
  return *value;
}

bool Settings::Flag(const std::string& key, bool fallback) const {
  const nlohmann::json* value = Find(key);
  if (value != nullptr && !value->is_boolean()) throw Refusal(key, "but must be true or false");
  return value == nullptr ? fallback : value->get<bool>();
}

std::string Settings::Text(const std::string& key, const std::string& fallback) const {
  const nlohmann::json* value = Find(key);
  if (value != nullptr && !value->is_string()) throw Refusal(key, "but must be text");
  return value == nullptr ? fallback : value->get<std::string>();
}

void Settings::Require(const std::string& key, std::string_view value) const {
  if (Has(key) && *Find(key) != nlohmann::json::parse(value)) throw Unsupported(key);
}

Error Settings::Unsupported(const std::string& key, std::string_view advice) const {
  return Refusal(key, absl::StrCat("which Lockstep does not support", advice));
}

}  // namespace lockstep
