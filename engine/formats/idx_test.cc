#include "engine/formats/idx.h"

#include "engine/formats/test_files.h"
#include "engine/formats/test_values.h"
#include "gmock/gmock.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

StoredArray IdxOf(std::string_view contents) { return OpenIdx(WriteTestFile("a.idx", contents)); }

TEST(Idx, ReadsEveryTypeBigEndian) {
  const auto one = [](uint8_t type, const std::vector<uint8_t>& bytes) {
    return ValuesOf(IdxOf(IdxFile({1}, BytesOf(bytes), type))).at(0);
  };
  EXPECT_EQ(one(0x08, {0xFE}), 254);
  EXPECT_EQ(one(0x09, {0xFE}), -2);
  EXPECT_EQ(one(0x0B, {0xFF, 0x00}), -256);
  EXPECT_EQ(one(0x0C, {0, 1, 0, 2}), 65538);
  EXPECT_EQ(one(0x0D, {0x3F, 0xC0, 0, 0}), 1.5);
  EXPECT_EQ(one(0x0E, {0xC0, 0x04, 0, 0, 0, 0, 0, 0}), -2.5);
}

TEST(Idx, GzipIsFoundByContentAndMayHaveManyMembersAndPadding) {
  const std::string data = std::string(200'000, 'a') + "bc";
  const std::string file = IdxFile({2, 100'001}, data);
  for (const std::string& gzip : {Gzip(file), Gzip(file) + std::string(9, '\0'),
                                  Gzip(file.substr(0, 7)) + Gzip(file.substr(7)) + Gzip("")}) {
    const StoredArray array = IdxOf(gzip);
    EXPECT_THAT(array.shape, ElementsAre(2, 100'001));
    EXPECT_TRUE(array.data.text() == data);
  }
}

TEST(Idx, EveryTruncationIsRefused) {
  const std::string file = IdxFile({2, 3}, "abcdef");
  for (const std::string& whole : {file, Gzip(file)}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_THAT(ErrorOf([&] { IdxOf(whole.substr(0, size)); }),
                  testing::ContainsRegex("a.idx: .* truncated"));
    }
  }
}

TEST(Idx, NamesOtherFaults) {
  std::string wrong_checksum = Gzip(IdxFile({1}, "a"));
  wrong_checksum[wrong_checksum.size() - 8] ^= 1;
  EXPECT_THAT(ErrorOf([&] { IdxOf(wrong_checksum); }), HasSubstr("corrupt"));
  EXPECT_THAT(ErrorOf([] { IdxOf("<html>Not found"); }), HasSubstr("not an idx file"));
  EXPECT_THAT(ErrorOf([] { IdxOf(IdxFile({1}, "ab")); }), HasSubstr("too long"));
  EXPECT_THAT(ErrorOf([] { IdxOf(IdxFile({1 << 30, 1 << 30, 16}, "")); }), HasSubstr("too large"));
}

}  // namespace
}  // namespace lockstep
