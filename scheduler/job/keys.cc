#include "scheduler/job/keys.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lockstep {
namespace {

struct KnownName {
  std::string_view name;
  const proto::Key* key;
};

// Insertions, deletions, replacements and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

// The name that is, or that other tools spell as, the fewest edits from `word`, up to `limit`.
std::optional<std::string_view> NearestName(const std::vector<KnownName>& names,
                                            std::string_view word, size_t limit) {
  constexpr size_t kLongestTypo = 64;
  if (word.size() > kLongestTypo) return {};
  const std::string lower = absl::AsciiStrToLower(word);
  std::optional<std::string_view> nearest;
  size_t least = limit + 1;
  for (const auto& [name, key] : names) {
    size_t distance = EditDistance(lower, name);
    for (const std::string& other : key->elsewhere()) {
      distance = std::min(distance, EditDistance(lower, other));
    }
    if (distance < least) {
      least = distance;
      nearest = name;
    }
  }
  return nearest;
}

size_t TypoLimit(std::string_view word) { return std::max<size_t>(1, (word.size() + 1) / 3); }

std::string ListNames(const std::vector<KnownName>& names) {
  return absl::StrJoin(names, ", ",
                       [](std::string* out, const KnownName& known) { out->append(known.name); });
}

std::string DidYouMean(std::string_view name) {
  return absl::StrCat("Did you mean \"", name, "\"?");
}

std::vector<KnownName> NamesIn(const MessageType& section, const Field* choice) {
  std::vector<KnownName> names;
  if (const Selector* selector = SelectorOf(section)) {
    names.push_back({selector->name(), &KeyOf(*selector)});
  }
  for (const MessageType* type : {choice ? choice->message_type() : nullptr, &section}) {
    if (type == nullptr) continue;
    for (const Field* field : KeyFields(*type)) names.push_back({field->name(), &KeyOf(*field)});
  }
  return names;
}

// The dotted key that `name` is in some other section, as after a slip of the indentation.
std::optional<std::string> KeyInAnySection(std::string_view name) {
  const MessageType& job = *proto::Job::descriptor();
  if (const auto found = NearestName(NamesIn(job, nullptr), name, 0)) return std::string(*found);
  for (const Field* field : KeyFields(job)) {
    const MessageType* section = field->message_type();
    if (section == nullptr) continue;
    const auto found = NearestName(NamesIn(*section, ChoiceWithKey(*section, name)), name, 0);
    if (found) return JoinKey(field->name(), *found);
  }
  return {};
}

}  // namespace

const Selector* SelectorOf(const MessageType& section) {
  return section.real_oneof_decl_count() > 0 ? section.real_oneof_decl(0) : nullptr;
}

std::vector<const Field*> KeyFields(const MessageType& section) {
  std::vector<const Field*> fields;
  for (int i = 0; i < section.field_count(); ++i) {
    if (section.field(i)->real_containing_oneof() == nullptr) fields.push_back(section.field(i));
  }
  return fields;
}

std::string JoinKey(std::string_view section, std::string_view name) {
  return section.empty() ? std::string(name) : absl::StrCat(section, ".", name);
}

const Field* FindChoice(const Selector& selector, std::string_view word) {
  for (int i = 0; i < selector.field_count(); ++i) {
    if (absl::EqualsIgnoreCase(selector.field(i)->name(), word)) return selector.field(i);
  }
  return nullptr;
}

std::string AdviseOnChoice(const Selector& selector, std::string_view word) {
  std::vector<KnownName> names;
  names.reserve(selector.field_count());
  for (int i = 0; i < selector.field_count(); ++i) {
    names.push_back({selector.field(i)->name(), &KeyOf(*selector.field(i))});
  }
  const auto nearest = NearestName(names, word, TypoLimit(word));
  return absl::StrCat(nearest ? DidYouMean(*nearest) + " " : "", "The choices are ",
                      ListNames(names));
}

const Field* ChoiceWithKey(const MessageType& section, std::string_view name) {
  const Selector* selector = SelectorOf(section);
  for (int i = 0; selector != nullptr && i < selector->field_count(); ++i) {
    if (selector->field(i)->message_type()->FindFieldByName(name)) return selector->field(i);
  }
  return nullptr;
}

std::string AdviseOnKey(const MessageType& section, const Field* choice, std::string_view name) {
  if (absl::StrContains(name, "\u00A0")) return "It holds a non-breaking space; use plain ones";
  if (const Field* owner = ChoiceWithKey(section, name)) {
    const std::string_view selector = SelectorOf(section)->name();
    return absl::StrCat("It is a key of ", selector, " ", owner->name(), ", and the ", selector,
                        " here is ", choice->name());
  }
  const std::vector<KnownName> names = NamesIn(section, choice);
  if (names.empty()) return "There are no keys here";
  if (const auto same = NearestName(names, name, 0)) return DidYouMean(*same);
  const auto moved = KeyInAnySection(name);
  const std::string where = moved ? absl::StrCat("the job's \"", *moved, "\"") : "";
  if (const auto nearest = NearestName(names, name, moved ? 1 : TypoLimit(name))) {
    return absl::StrCat(DidYouMean(*nearest), moved ? " Or " + where + "?" : "");
  }
  return absl::StrCat(moved ? "Did you mean " + where + "? " : "", "The keys here are ",
                      ListNames(names));
}

}  // namespace lockstep
