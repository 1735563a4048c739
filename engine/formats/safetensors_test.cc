#include "engine/formats/safetensors.h"

#include <cstring>

#include "engine/formats/test_files.h"
#include "gmock/gmock.h"
#include "kernels/base/file/glob.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

SafetensorsReader SafetensorsOf(const std::string& header, std::string_view data) {
  return SafetensorsReader(WriteTestFile(
      "w.safetensors", absl::StrCat(BytesOf<uint64_t>({header.size()}), header, data)));
}

template <typename T>
std::vector<T> ReadRange(const SafetensorsReader& file, const std::string& name, DType dtype,
                         int64_t first, int64_t count) {
  std::vector<T> values(count);
  file.Read(name, dtype, first * SizeOf(dtype), std::as_writable_bytes(std::span(values)));
  return values;
}

TEST(Safetensors, ConvertsRangesOfAnyType) {
  const SafetensorsReader file = SafetensorsOf(
      R"({"b":{"dtype":"BF16","shape":[3],"data_offsets":[0,6]},"__metadata__":{"dtype":"x"},
          "n":{"data_offsets":[6,14],"shape":[],"dtype":"I64"}} )",
      BytesOf<uint16_t>({0x3F80, 0xC020, 0x4040}) + BytesOf<int64_t>({(1LL << 60) + 1}));
  EXPECT_THAT(ReadRange<float>(file, "b", DType::kF32, 1, 2), ElementsAre(-2.5, 3));
  EXPECT_THAT(ReadRange<double>(file, "b", DType::kF64, 0, 2), ElementsAre(1, -2.5));
  EXPECT_THAT(ReadRange<int64_t>(file, "n", DType::kI64, 0, 1), ElementsAre((1LL << 60) + 1));
  EXPECT_THAT(ErrorOf([&] { ReadRange<float>(file, "b", DType::kF32, 2, 2); }),
              HasSubstr("smaller than expected"));
}

TEST(Safetensors, RefusesHostileHeaders) {
  const auto tensor = [](const char* shape, const char* offsets) {
    return absl::StrCat(R"({"dtype":"F32","shape":)", shape, R"(,"data_offsets":)", offsets, "}");
  };
  const std::string good = tensor("[1]", "[0,4]");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {tensor("[2]", "[0,8]"), "truncated"},
      {tensor("[0]", "[0,0]"), "too long"},
      {tensor("[1]", "[4,8]"), "gap"},
      {tensor("[1]", "[4,0]"), "does not fit"},
      {tensor("[4611686018427387905]", "[0,4]"), "does not fit"},
      {tensor("[-1]", "[0,4]"), "malformed"},
      {tensor("[1]", "[0,18446744073709551615]"), "malformed"},
      {tensor("[[1]]", "[0,4]"), "malformed"},
      {tensor("[1]", "[0]"), "needs a dtype"},
      {good + R"(,"b":)" + good, "overlaps"},
      {good + R"(,"a":)" + good, "twice"},
      {R"({"dtype":"F8_E4M3"})", "F8_E4M3"},
      {std::string(100'000, '['), "malformed"},
      {good + ",", "not valid JSON"},
  };
  for (const auto& [entry, cause] : cases) {
    const std::string header = absl::StrCat(R"({"a":)", entry, "}");
    EXPECT_THAT(ErrorOf([&] { SafetensorsOf(header, "abcd"); }), HasSubstr(cause));
  }
  EXPECT_THAT(ErrorOf([] { SafetensorsReader(WriteTestFile("a", "PK\3\4abcd")); }),
              HasSubstr("torch.save"));
  EXPECT_THAT(ErrorOf([] { SafetensorsReader(WriteTestFile("a", "")); }), HasSubstr("truncated"));
}

TEST(Safetensors, CheckNamesEveryMisfit) {
  const SafetensorsReader file = SafetensorsOf(
      R"({"w":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]},
          "mask":{"dtype":"U8","shape":[1],"data_offsets":[4,5]}})",
      "abcde");
  EXPECT_THAT(file.Check({{"w", {DType::kF32, {1, 2}}}, {"count", {DType::kI64, {}}, true}},
                         [](const std::string& name) { return name == "mask"; }),
              ElementsAre("w"));
  EXPECT_THAT(ErrorOf([&] { file.Check({{"w", {DType::kF32, {2, 1}}}, {"bias", {}}}); }),
              testing::EndsWith(R"(w.safetensors: these weights do not fit the model
  wrong shape: "w" is [1,2] in the file but [2,1] in the model
  missing from the file: "bias"
  not in the model: "mask")"));
  EXPECT_THAT(ErrorOf([&] { file.Check({{"mask", {DType::kF32, {1}}}}); }), HasSubstr("integers"));
}

TEST(Safetensors, WritesAlignedTensorsInBoundedChunks) {
  const int64_t count = kSafetensorsChunkBytes / 4 + 3;
  const std::map<std::string, std::string> contents = {
      {"flag\"\n", "\1"},
      {"large", BytesOf(std::vector<float>(count - 1, 1)) + BytesOf<float>({2})},
      {"step", BytesOf<int64_t>({9})}};
  const std::string path = TestPath("out");
  WriteSafetensors(path,
                   {{"flag\"\n", {DType::kBool, {1}}},
                    {"large", {DType::kF32, {count}}},
                    {"none", {DType::kF32, {0, 2}}},
                    {"step", {DType::kI64, {}}}},
                   [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
                     EXPECT_LE(std::ssize(to), kSafetensorsChunkBytes);
                     std::memcpy(to.data(), &contents.at(name)[offset], to.size());
                   });
  const SafetensorsReader file(path);
  EXPECT_THAT(ReadRange<float>(file, "large", DType::kF32, count - 2, 2), ElementsAre(1, 2));
  EXPECT_THAT(ReadRange<int64_t>(file, "step", DType::kI64, 0, 1), ElementsAre(9));
  EXPECT_THAT(ReadRange<uint8_t>(file, "flag\"\n", DType::kBool, 0, 1), ElementsAre(1));
  EXPECT_THAT(file.entries().at("none").shape, ElementsAre(0, 2));
  for (const auto& [name, entry] : file.entries())
    EXPECT_EQ(entry.begin % SizeOf(entry.encoding), 0);
  const std::string start(MapFile(path).text().substr(0, 64));
  EXPECT_EQ(start[0] % 8, 0);
  EXPECT_THAT(start, HasSubstr(R"({"__metadata__":{"format":"pt"},)"));
}

TEST(Safetensors, AFailedWriteLeavesNoFileAndOverwritesNone) {
  const std::string taken = WriteTestFile("taken", "old");
  ErrorOf([&] { WriteSafetensors(taken, {}, nullptr); }, ErrorKind::kFailed);
  const TensorSource failing = [](auto&&...) { throw Failure("a worker was lost"); };
  ErrorOf([&] { WriteSafetensors(TestPath("new"), {{"a", {}}}, failing); }, ErrorKind::kFailed);
  EXPECT_THAT(ExpandGlob(TestPath("*")), ElementsAre(taken));
  EXPECT_EQ(MapFile(taken).text(), "old");
}

}  // namespace
}  // namespace lockstep
