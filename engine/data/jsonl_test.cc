// With no tokenizer, so that each byte is a token.
#include <cstdlib>
#include <filesystem>
#include <numeric>

#include "engine/data/test_data.h"
#include "engine/training/recipe.h"
#include "gmock/gmock.h"

namespace lockstep {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Jsonl : public testing::Test {
 protected:
  static constexpr int32_t kNone = kIgnoredTarget;

  Jsonl() { setenv("LOCKSTEP_CACHE", TestPath("cache").c_str(), /*replace=*/1); }

  Dataset Open(std::string_view contents, const std::string& name = "train.jsonl") {
    config_.train.globs = {WriteTestFile(name, contents)};
    return {config_, Split::kTrain, needs_};
  }

  static std::vector<int32_t> Whole(const Dataset& data, size_t field) {
    std::vector<int64_t> rows(data.size());
    std::iota(rows.begin(), rows.end(), 0);
    return FieldOf<int32_t>(ReadSamples(data, rows), field);
  }

  static std::vector<std::filesystem::path> CacheEntries() {
    return {std::filesystem::directory_iterator(TestPath("cache/tokens")), {}};
  }

  DataConfig config_ = {.format = DataFormat::kJsonl, .shuffle = false, .length = 4};
  SampleNeeds needs_ = {.token_inputs = true};
};

TEST_F(Jsonl, AFileAsPeopleSaveItReadsLikeACleanOne) {
  const std::string clean = "{\"text\": \"abc\"}\n{\"prompt\": \"de\", \"completion\": \"f\"}\n";
  const std::string untidy =
      "\xEF\xBB\xBF{\"id\": [1], \"text\": \"abc\", \"messages\": null}\r\n\r\n \t\n"
      "{\"completion\": \"\\u0066\", \"prompt\": \"de\"}";
  for (const std::string& file :
       {clean, untidy, Gzip(untidy), Gzip(untidy.substr(0, 9)) + Gzip(untidy.substr(9))}) {
    const Dataset data = Open(file);
    EXPECT_THAT(Whole(data, 0), ElementsAre('a', 'b', 'c', 0, 'd', 'e', 'f', 0));
    EXPECT_THAT(Whole(data, 1), ElementsAre('b', 'c', kNone, kNone, kNone, 'f', kNone, kNone));
    EXPECT_THAT(data.notes(), ElementsAre());
  }
}

TEST_F(Jsonl, ABadLineIsNamedOrElseCountedAndSkipped) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {R"({"text": "ab)", "not JSON"},
      {"{\"text\": \"\xFF\"}", "not JSON"},
      {R"(["ab"])", "must be a JSON object"},
      {R"({"text": 12})", "must be text"},
      {R"({"body": "ab"})", "it needs \"text\""},
      {R"({"prompt": "ab"})", "no \"completion\""},
      {std::string(100'000, '['), "64"},
      {R"({"text": ")" + std::string(size_t{16} << 20, 'a') + "\"}", "16 MiB at most"}};
  for (const auto& [line, cause] : faults) {
    const std::string file = "{\"text\": \"ab\"}\n\n" + line + "\n{\"text\": \"cd\"}\n";
    config_.skip_bad = false;
    EXPECT_THAT(ErrorOf([&] { Open(file); }),
                AllOf(HasSubstr("/train.jsonl:3: "), HasSubstr(cause)));
    config_.skip_bad = true;
    const Dataset data = Open(file);
    EXPECT_THAT(Whole(data, 0), ElementsAre('a', 'b', 0, 0, 'c', 'd', 0, 0));
    EXPECT_THAT(data.notes(), ElementsAre(AllOf(HasSubstr("1 bad line"), HasSubstr(".jsonl:3: "))));
  }
}

TEST_F(Jsonl, SkippingHidesNeitherACutArchiveNorAMissingTemplate) {
  config_.skip_bad = true;
  const std::string archive = Gzip("{\"text\": \"ab\"}\n{\"text\": \"cd\"}\n");
  EXPECT_THAT(ErrorOf([&] { Open(archive.substr(0, archive.size() - 9)); }),
              HasSubstr("/train.jsonl"));
  EXPECT_THAT(ErrorOf([&] { Open(R"({"messages": [{"role": "user", "content": "a"}]})"); }),
              HasSubstr("set data.tokenizer"));
}

TEST_F(Jsonl, SamplesThatAreCutShortOrLeftOutAreCounted) {
  const Dataset data = Open(R"({"text": "abcd"}
{"text": "abcde"}
{"prompt": "abcd", "completion": "e"})");
  EXPECT_EQ(data.size(), 2);
  EXPECT_THAT(data.notes(), ElementsAre(HasSubstr("2 of 3 samples were cut short, to 4 tokens"),
                                        HasSubstr("left out 1 of 3")));
}

TEST_F(Jsonl, PackedSamplesHaveTheirOwnSegmentsPositionsAndTargets) {
  config_.pack = true;
  config_.length = 6;
  const Dataset data = Open("{\"text\": \"abc\"}\n{\"text\": \"de\"}");
  EXPECT_THAT(Whole(data, 0), ElementsAre('a', 'b', 'c', 'd', 'e', 0));
  EXPECT_THAT(Whole(data, 1), ElementsAre(1, 1, 1, 4, 4, 0));
  EXPECT_THAT(Whole(data, 2), ElementsAre(0, 1, 2, 0, 1, 0));
  EXPECT_THAT(Whole(data, 3), ElementsAre('b', 'c', kNone, 'e', kNone, kNone));
}

TEST_F(Jsonl, LabelsThatAreNamesAreNumberedInSortedOrder) {
  needs_.text_labels = true;
  const std::string file =
      "{\"text\": \"a\", \"label\": \"yes\"}\n{\"text\": \"b\", \"label\": \"no\"}\n";
  EXPECT_THAT(Open(file).labels(), ElementsAre("no", "yes"));
  EXPECT_THAT(Whole(Open(file), 2), ElementsAre(1, 0));
  EXPECT_THAT(ErrorOf([&] { Open(file + R"({"text": "c", "label": 1})"); }),
              HasSubstr(":3: labels must be all names or all numbers"));
}

TEST_F(Jsonl, TheCacheGoesByContentsAndOptionsAndNotByName) {
  Open(R"({"text": "ab"})");
  const auto written = std::filesystem::last_write_time(CacheEntries().at(0) / "tokens");
  Open(R"({"text": "ab"})", "copy.jsonl");
  ASSERT_EQ(CacheEntries().size(), 1);
  EXPECT_EQ(std::filesystem::last_write_time(CacheEntries()[0] / "tokens"), written);
  EXPECT_THAT(Whole(Open(R"({"text": "cde"})"), 0), ElementsAre('c', 'd', 'e', 0));
  config_.length = 2;
  EXPECT_THAT(Whole(Open(R"({"text": "cde"})"), 0), ElementsAre('c', 'd'));
}

}  // namespace
}  // namespace lockstep
