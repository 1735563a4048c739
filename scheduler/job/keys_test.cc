#include "scheduler/job/keys.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "kernels/base/file/mapped_file.h"

namespace lockstep {
namespace {

// Expects a table row that starts with the key's name, and holds its default, choices and help.
void ExpectRow(std::string_view page, std::string_view name, const proto::Key& key) {
  std::vector<std::string> parts = {key.help(), key.required() ? "| required |" : ""};
  if (!key.preset().empty()) parts.push_back(absl::StrCat("| `", key.preset(), "` |"));
  for (const std::string& choice : key.choices()) parts.push_back(absl::StrCat("`", choice, "`"));
  const std::vector<std::string_view> lines = absl::StrSplit(page, '\n');
  EXPECT_FALSE(key.help().empty()) << name;
  EXPECT_TRUE(std::ranges::any_of(lines,
                                  [&](std::string_view line) {
                                    return line.starts_with(absl::StrCat("| `", name, "` |")) &&
                                           std::ranges::all_of(parts, [&](const auto& part) {
                                             return absl::StrContains(line, part);
                                           });
                                  }))
      << name << ": " << key.help();
}

void ExpectDocumented(std::string_view page, const MessageType& section) {
  if (&section == proto::NamedPath::descriptor()) return;
  const Selector* selector = SelectorOf(section);
  if (selector != nullptr && &section != proto::Layer::descriptor()) {
    ExpectRow(page, selector->name(), KeyOf(*selector));
  }
  for (int i = 0; i < section.field_count(); ++i) {
    const Field& field = *section.field(i);
    if (field.real_containing_oneof() == nullptr) {
      ExpectRow(page, field.name(), KeyOf(field));
    } else {
      EXPECT_TRUE(absl::StrContains(page, absl::StrCat("`", field.name(), "`"))) << field.name();
    }
    if (field.message_type() != nullptr) ExpectDocumented(page, *field.message_type());
  }
}

TEST(Keys, TheReferencePageHasEveryKeyWithItsDefault) {
  ExpectDocumented(MapFile("docs/job-file.md").text(), *proto::Job::descriptor());
}

}  // namespace
}  // namespace lockstep
