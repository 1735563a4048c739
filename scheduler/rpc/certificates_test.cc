#include "scheduler/rpc/certificates.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

Certificates NewCertificates(const std::string& name) {
  MakeCertificates(TestPath(name));
  return LoadCertificates(TestPath(name)).value_or(Certificates());
}

TEST(Certificates, OnlyTheirOwnerCanReadThemAndTheyAreNeverReplaced) {
  using std::filesystem::perms;
  const Certificates made = NewCertificates("a");
  EXPECT_EQ(std::filesystem::status(TestPath("a")).permissions(), perms::owner_all);
  EXPECT_EQ(std::filesystem::status(TestPath("a/tls.key")).permissions(),
            perms::owner_read | perms::owner_write);
  EXPECT_THAT(ErrorOf([] { MakeCertificates(TestPath("a")); }),
              testing::HasSubstr("already holds ca.crt"));
  EXPECT_EQ(LoadCertificates(TestPath("a")).value_or(Certificates()).key, made.key);
}

TEST(Certificates, FilesThatDoNotBelongTogetherAreNamed) {
  const Certificates other = NewCertificates("other");
  int number = 0;
  for (const auto& [file, contents, cause] : std::vector<std::array<std::string, 3>>{
           {"tls.key", other.key, "tls.key is not the key of tls.crt"},
           {"tls.key", "", "tls.key is not the key"},
           {"ca.crt", other.authority, "not valid under ca.crt"},
           {"tls.crt", "hello", "tls.crt holds no certificate"}}) {
    const std::string folder = std::to_string(++number);
    NewCertificates(folder);
    WriteTestFile(absl::StrCat(folder, "/", file), contents);
    EXPECT_THAT(ErrorOf([&] { LoadCertificates(TestPath(folder)); }), testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace lockstep
