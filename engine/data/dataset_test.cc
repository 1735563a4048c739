#include "engine/data/dataset.h"

#include "engine/data/test_data.h"
#include "gmock/gmock.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

DataConfig TwoRowsWithLabels(const std::string& labels) {
  return ArrayConfig(DataFormat::kNpy, NpyFile("|u1", {2, 2}, "ABCD"), labels);
}

std::string OpeningError(const DataConfig& config) {
  return ErrorOf([&] { Dataset(config, Split::kTrain, {}); });
}

TEST(Dataset, NpyKeepsItsValuesInTheTypesThatTheModelNeeds) {
  const DataConfig config = TwoRowsWithLabels(NpyFile("<f8", {2}, BytesOf<double>({4, -100})));
  const Batch plain = ReadSamples(Dataset(config, Split::kTrain, {}), {1, 0});
  EXPECT_THAT(FieldOf<float>(plain, 0), ElementsAre(67, 68, 65, 66));
  EXPECT_THAT(FieldOf<int32_t>(plain, 1), ElementsAre(-100, 4));
  const Dataset other(config, Split::kTrain, {.token_inputs = true, .class_targets = false});
  EXPECT_EQ(other.spec(),
            (SampleSpec{{{"inputs", {DType::kI32, {2}}}}, {{"targets", {DType::kF32, {}}}}}));
  EXPECT_THAT(FieldOf<int32_t>(ReadSamples(other, {0}), 0), ElementsAre(65, 66));
  EXPECT_THAT(FieldOf<float>(ReadSamples(other, {0}), 1), ElementsAre(4));
}

TEST(Dataset, ABadLabelIsNamedWithItsSampleByTheScanAndByReading) {
  for (const std::string label : {"10", "-1", "2.5", "4294967297", "nan"}) {
    const Dataset dataset(TwoRowsWithLabels(NpyFile("<f8", {2}, BytesOf<double>({9, stod(label)}))),
                          Split::kTrain, {});
    const std::string named = absl::StrCat("/y: sample 1 has the label ", label, ",");
    EXPECT_THAT(ErrorOf([&] { dataset.CheckValues({.classes = 10}); }), HasSubstr(named));
    EXPECT_THAT(ErrorOf([&] { ReadSamples(dataset, {1}, {.classes = 10}); }), HasSubstr(named));
    EXPECT_THAT(FieldOf<int32_t>(ReadSamples(dataset, {0}, {.classes = 10}), 1), ElementsAre(9));
  }
}

TEST(Dataset, ABadTokenIsNamedWithItsFileSampleAndPosition) {
  std::vector<uint16_t> tokens(10'001, 5);
  WriteTestFile("a.bin", BytesOf(tokens));
  tokens[9'003] = 500;
  WriteTestFile("b.bin", BytesOf(tokens));
  const Dataset dataset(
      {.format = DataFormat::kTokens, .train = {.globs = {TestPath("*.bin")}}, .length = 10},
      Split::kTrain, {.token_inputs = true});
  dataset.CheckValues({.classes = 501, .vocabulary = 501});
  EXPECT_THAT(ErrorOf([&] { dataset.CheckValues({.classes = 500, .vocabulary = 500}); }),
              HasSubstr("b.bin: sample 900 has the token 500 at position 3"));
}

TEST(Dataset, TextIsCutWithTargetsOneLaterAndNoSampleSpansFiles) {
  WriteTestFile("2.txt", "uvwxyz");
  WriteTestFile("1.txt", "abcdefg");
  WriteTestFile("0.txt", "");
  DataConfig config = {.format = DataFormat::kText, .train = {.globs = {TestPath("*.txt")}}};
  config.length = 3;
  const Dataset dataset(config, Split::kTrain, {.token_inputs = true});
  ASSERT_EQ(dataset.size(), 3);
  const Batch batch = ReadSamples(dataset, {0, 1, 2});
  EXPECT_THAT(FieldOf<int32_t>(batch, 0), testing::ElementsAreArray(std::string("abcdefuvw")));
  EXPECT_THAT(FieldOf<int32_t>(batch, 1), testing::ElementsAreArray(std::string("bcdefgvwx")));
  EXPECT_THAT(ErrorOf([&] { dataset.CheckValues({.vocabulary = 100}); }), HasSubstr("token 100"));
  config.length = 7;
  EXPECT_THAT(OpeningError(config), HasSubstr("1.txt: too short for one sample"));
  config.train.globs.push_back(TestPath("*.md"));
  EXPECT_THAT(OpeningError(config), HasSubstr("*.md: no such file"));
}

TEST(Dataset, RefusesCountsThatDisagreeAndEmptySets) {
  EXPECT_THAT(OpeningError(TwoRowsWithLabels(NpyFile("|u1", {3}, "abc"))),
              testing::ContainsRegex("/y: it has 3 samples, but .*/x has 2"));
  EXPECT_THAT(OpeningError(TwoRowsWithLabels(NpyFile("|u1", {0}, ""))), HasSubstr("empty"));
  EXPECT_THAT(OpeningError(TwoRowsWithLabels(NpyFile("|u1", {}, "a"))), HasSubstr("single number"));
}

TEST(Dataset, EvaluationNeedsTheSameNamedFieldsInAnyOrder) {
  DataConfig config = TwoRowsWithLabels(NpyFile("|u1", {2}, "ab"));
  const std::string wide = WriteTestFile("wide", NpyFile("|u1", {2, 3}, "abcdef"));
  config.train.inputs = {{"a", TestPath("x")}, {"b", wide}};
  const Dataset train(config, Split::kTrain, {});
  const auto check = [&](const std::vector<NamedPath>& inputs) {
    config.eval = DataFiles{.inputs = inputs, .targets = config.train.targets};
    Dataset(config, Split::kEval, {}).CheckSameSpec(train);
  };
  check({{"b", wide}, {"a", TestPath("x")}});
  EXPECT_THAT(ErrorOf([&] { check({{"a", wide}, {"b", wide}}); }),
              HasSubstr("wide: its samples have the shape [3]"));
  EXPECT_THAT(ErrorOf([&] { check({{"c", wide}}); }), HasSubstr("inputs {a, b}"));
}

}  // namespace
}  // namespace lockstep
