#include "scheduler/job/yaml_tree.h"

#include <random>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "scheduler/job/test_jobs.h"

namespace lockstep {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string Utf16(std::string_view ascii, bool little_endian) {
  std::string wide = little_endian ? "\xFF\xFE" : "\xFE\xFF";
  for (const char c : ascii) wide += little_endian ? std::string{c, '\0'} : std::string{'\0', c};
  return wide;
}

std::string Replaced(std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(kImageJob, {{from, to}});
}

TEST(Yaml, AFileSavedInAnOrdinaryWayReadsLikeACleanOne) {
  const std::string clean = kImageJob;
  const std::string expected = JobToYaml(LoadText(clean).job);
  const std::string json = R"({"model":{"layers":["flatten",{"linear":{"features":10}}]},
	"data": {"train": {"inputs": "images.gz", "targets": "labels.gz"}, "eval": null},
	"train": {"batch": 128, "steps": 1000}})";
  for (const std::string& text : {
           Replaced("\n", "\r\n"),
           Replaced("\n", "\r"),
           "\xEF\xBB\xBF" + clean,
           Utf16(Replaced("\n", "\r\n"), true),
           Utf16(clean, false),
           "%YAML 1.2\n---\n" + clean + "...\n",
           "---\n" + clean + "---\n# nothing more\n",
           Replaced("\n", " \t \n\n"),
           Replaced("\n", "\n\t\n"),
           Replaced("\n", "\n\t# a note\n"),
           Replaced("\n", "  # caf\xE9\n"),
           Replaced(": ", ":\t"),
           Replaced("\n  ", "\n\u00A0\u00A0"),
           Replaced("batch: ", "batch:\u00A0"),
           Replaced("\n  ", "\n       "),
           clean.substr(0, clean.size() - 1),
           json,
           Replaced("1000", "1_000"),
           Replaced("1000", "1e3"),
           Replaced("1000", "'1000.0'"),
           Replaced("1000", "!!int +01000"),
           Replaced("128", "0x80"),
           Replaced("flatten", "{flatten: }"),
           Replaced("flatten", "{Flatten: {}}"),
           clean + "optimizer:\nparallel: auto\ncluster: {workers: Auto, failure_timeout: 10}\n",
       }) {
    EXPECT_EQ(JobToYaml(LoadText(text).job), expected) << text;
  }
}

TEST(Yaml, AMapsOwnKeysWinOverMergedOnesAndEarlierOverLater) {
  const proto::Job job = LoadText(kImageJob + std::string(R"(
x-base: &base {lr: 0.1, eps: 0.1, weight_decay: 0.1}
x-tuned: &tuned {eps: 0.2, weight_decay: 0.2}
optimizer:
  weight_decay: 0.3
  <<: [*tuned, *base]
)"))
                             .job;
  EXPECT_EQ(job.optimizer().lr(), 0.1);
  EXPECT_EQ(job.optimizer().adamw().eps(), 0.2);
  EXPECT_EQ(job.optimizer().adamw().weight_decay(), 0.3);
}

TEST(Yaml, WhatIsNotOneDocumentOfTextIsRefusedWithItsCause) {
  const std::string clean = kImageJob;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "job.yaml: the file is empty"},
      {"# later\n---\n", "job.yaml: the file is empty"},
      {"- a\n- b\n", "job.yaml:1:1: the file holds a list of 2"},
      {std::string("\0\0\x08\x03", 4), R"(job.yaml:1:1: the byte "\x00" is not text)"},
      {Replaced("  batch", "\tbatch"), "job.yaml:6:2: this line is indented with a tab"},
      {Replaced("  steps", "\tsteps"), "job.yaml:7:1: this line is indented with a tab"},
      {clean + "---\n" + clean, "job.yaml:9:1: a second YAML document"},
      {clean + "  batch: 64\n", "job.yaml:8:3: duplicate key \"batch\", first set on line 6"},
      {clean + "seed: !ENV SEED\n", "job.yaml:8:7: the tag \"!ENV\""},
      {clean + "cluster: {<<: 3}\n", "job.yaml:8:11: \"<<\" merges maps"},
      {clean + "[a]: 1\n", "job.yaml:8:1: a key must be a name"},
      {clean + "name: \"cut off\n", "job.yaml:10:2: this is not valid YAML: illegal EOF"},
      {"```yaml\n" + clean + "```\n", "job.yaml:1:1: this line is Markdown's code fence"},
      {",", "job.yaml:1:1: this is not valid YAML"},
      {"x-a: &a [*a]\n", "job.yaml:1:10: this alias is inside its own anchor"},
      {"x-a: &a {<<: *a}\n", "job.yaml:1:14: this alias is inside its own anchor"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(Refusal(text), StartsWith(message)) << text;
  EXPECT_THAT(Refusal(clean + "name: *.txt\n"), HasSubstr("in quotes"));
}

TEST(Yaml, SizeIsLimitedToOneMebibyte) {
  std::string text = kImageJob;
  text.resize(kMaxYamlBytes, '#');
  EXPECT_EQ(LoadText(text).job.train().batch(), 128);
  EXPECT_THAT(Refusal(text + "#"), HasSubstr("over 1 MiB"));
}

TEST(Yaml, DepthIsLimitedAlsoThroughAliases) {
  const auto nested = [](size_t depth, std::string_view inside) {
    return absl::StrCat(std::string(depth, '['), inside, std::string(depth, ']'), "\n");
  };
  EXPECT_EQ(LoadText(kImageJob + ("x-a: " + nested(63, "1"))).job.train().batch(), 128);
  for (const std::string& text : {"x-a: " + nested(64, "1"), nested(100000, ""),
                                  "x-a: &a " + nested(40, "1") + "x-b: " + nested(40, "*a")}) {
    EXPECT_THAT(Refusal(text), HasSubstr("more than 64 deep"));
  }
}

TEST(Yaml, AliasesMayNotExpandPastTheSizeLimit) {
  std::string text = "x-0: &a0 []\n";
  for (int i = 1; i < 40; ++i)
    absl::StrAppend(&text, "x-", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  EXPECT_THAT(Refusal(text), HasSubstr("aliases expand the job past 1 MiB"));
}

TEST(Yaml, ADamagedFileLoadsOrIsRefusedWithItsName) {
  constexpr std::string_view kNoise = " \t\n\r:,-?[]{}&*!|>'\"#%$<~\\0.e\xFF";
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string text = round % 2 == 0 ? kImageJob : kTextJob;
    for (int edit = 0; edit < 1 + round % 3; ++edit) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 3;
      text.replace(at, removed, 1, kNoise[random() % kNoise.size()]);
    }
    try {
      const std::string written = JobToYaml(LoadText(text).job);
      EXPECT_EQ(JobToYaml(LoadText(written).job), written) << text;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), StartsWith(TestPath("job.yaml"))) << text;
    }
  }
}

}  // namespace
}  // namespace lockstep
