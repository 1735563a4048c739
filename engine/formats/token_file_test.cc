#include "engine/formats/token_file.h"

#include "engine/formats/test_files.h"
#include "engine/formats/test_values.h"
#include "gmock/gmock.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<double> TokensOf(std::string_view contents) {
  return ValuesOf(OpenTokenFile(WriteTestFile("a.bin", contents)));
}

std::string LlmcHeader(int32_t magic, int32_t version, int32_t count) {
  return BytesOf<int32_t>({magic, version, count}) + std::string(1012, '\0');
}

TEST(TokenFile, ReadsBothLlmcVersionsAndBareTokens) {
  const std::string tokens = BytesOf<uint16_t>({50256, 7});
  EXPECT_THAT(TokensOf(tokens), ElementsAre(50256, 7));
  EXPECT_THAT(TokensOf(LlmcHeader(20240520, 1, 2) + tokens), ElementsAre(50256, 7));
  EXPECT_THAT(TokensOf(LlmcHeader(20240801, 7, 1) + BytesOf<uint32_t>({128000})),
              ElementsAre(128000));
}

TEST(TokenFile, NamesItsFaults) {
  const auto error = [](const std::string& file) { return ErrorOf([&] { TokensOf(file); }); };
  EXPECT_THAT(error(LlmcHeader(20240520, 1, 2) + "ab"), HasSubstr("truncated"));
  EXPECT_THAT(error(LlmcHeader(20240520, 1, 2).substr(0, 6)), HasSubstr("truncated"));
  EXPECT_THAT(error(LlmcHeader(20240520, 2, 0)), HasSubstr("version 2"));
  EXPECT_THAT(error("abc"), HasSubstr("not a whole number"));
  EXPECT_THAT(error(NpyFile("<u2", {1}, "ab")), HasSubstr("npy file"));
}

}  // namespace
}  // namespace lockstep
