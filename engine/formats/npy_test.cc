#include "engine/formats/npy.h"

#include "engine/formats/test_files.h"
#include "engine/formats/test_values.h"
#include "gmock/gmock.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

StoredArray NpyOf(std::string_view contents) { return OpenNpy(WriteTestFile("a.npy", contents)); }

template <typename T>
void ExpectInEitherByteOrder(const std::string& type, T stored, double value) {
  const std::string little = BytesOf<T>({stored});
  const std::string big(little.rbegin(), little.rend());
  EXPECT_THAT(ValuesOf(NpyOf(NpyFile("<" + type, {1}, little))), ElementsAre(value)) << type;
  EXPECT_THAT(ValuesOf(NpyOf(NpyFile(">" + type, {1}, big))), ElementsAre(value)) << type;
}

TEST(Npy, ReadsEveryRealType) {
  ExpectInEitherByteOrder<uint8_t>("b1", 2, 1);
  ExpectInEitherByteOrder<uint8_t>("u1", 200, 200);
  ExpectInEitherByteOrder<uint16_t>("u2", 60000, 60000);
  ExpectInEitherByteOrder<uint32_t>("u4", 4'000'000'000, 4e9);
  ExpectInEitherByteOrder<uint64_t>("u8", 1ULL << 63, 0x1p63);
  ExpectInEitherByteOrder<int8_t>("i1", -3, -3);
  ExpectInEitherByteOrder<int16_t>("i2", -300, -300);
  ExpectInEitherByteOrder<int32_t>("i4", -70000, -70000);
  ExpectInEitherByteOrder<int64_t>("i8", -5'000'000'000, -5e9);
  ExpectInEitherByteOrder<uint16_t>("f2", 0xBE00, -1.5);
  ExpectInEitherByteOrder<float>("f4", 0.25, 0.25);
  ExpectInEitherByteOrder<double>("f8", 0.1, 0.1);
  ExpectInEitherByteOrder<long double>("f" + std::to_string(sizeof(long double)), 2.5, 2.5);
}

TEST(Npy, FortranOrderReadsAsRowMajorFromAnyElement) {
  const StoredArray array = NpyOf(
      NpyFile("<i2", {2, 3, 2}, BytesOf<int16_t>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}), true));
  EXPECT_THAT(ValuesOf(array), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  EXPECT_THAT(ValuesOf(array, 9), ElementsAre(9, 10, 11));
}

TEST(Npy, ReadsLaterVersionsAndOtherWritersHeaders) {
  const std::string header = R"({"shape":(1L,2L),"fortran_order":False,"descr":"|u1"})";
  for (const uint16_t version : {2, 3}) {
    const std::string preamble =
        BytesOf<uint16_t>({version, static_cast<uint16_t>(header.size()), 0});
    EXPECT_THAT(ValuesOf(NpyOf(absl::StrCat(kNpyMagic, preamble, header, "AB"))),
                ElementsAre(65, 66));
  }
}

TEST(Npy, SaysWhatItCannotRead) {
  const auto error = [](const std::string& file) { return ErrorOf([&] { NpyOf(file); }); };
  std::string structured = NpyFile("<f4", {0}, "");
  structured[structured.find("'<f4'")] = '[';
  EXPECT_THAT(error(structured), HasSubstr("structured"));
  EXPECT_THAT(error(NpyFile("|O", {1}, "")), HasSubstr("Python objects"));
  EXPECT_THAT(error(NpyFile("<c8", {1}, "")), HasSubstr("\"<c8\" is not a real number"));
  EXPECT_THAT(error("PK\3\4"), HasSubstr(".npz"));
  EXPECT_THAT(error(NpyFile("\xFF\n", {1}, "")), HasSubstr(R"("\xff\n")"));
  EXPECT_THAT(error(NpyFile("<f4", {-1}, "")), HasSubstr("malformed"));
  EXPECT_THAT(error(NpyFile("<f4", {0, 1LL << 40, 1LL << 40}, "")), HasSubstr("too large"));
  EXPECT_THAT(error(NpyFile("<f4", Shape(33, 1), "abcd")), HasSubstr("over 32 dimensions"));
  const std::string whole = NpyFile("<f4", {1}, "abcd");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(error(whole.substr(0, size)), HasSubstr("a.npy: the file is truncated"));
  }
}

}  // namespace
}  // namespace lockstep
