#include <sys/stat.h>

#include <string>

#include "gmock/gmock.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/file/disk_cache.h"
#include "kernels/base/file/glob.h"
#include "kernels/base/file/mapped_file.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(MapFile, GivesTheContentsAtAnySize) {
  for (size_t size : {0, 1, 65535, 65536, 300001}) {
    std::string contents;
    for (size_t i = 0; i < size; ++i) contents += static_cast<char>(i % 251);
    EXPECT_TRUE(MapFile(WriteTestFile("file", contents)).text() == contents) << size;
  }
}

TEST(MapFile, NamesWhatIsNotARegularFile) {
  EXPECT_THAT(ErrorOf([] { MapFile(TestPath("absent")); }), HasSubstr("absent: cannot read"));
  EXPECT_THAT(ErrorOf([] { MapFile(TestPath("")); }), HasSubstr("folder"));
  ASSERT_EQ(mkfifo(TestPath("fifo").c_str(), 0600), 0);
  EXPECT_THAT(ErrorOf([] { MapFile(TestPath("fifo")); }), HasSubstr("pipe"));
}

TEST(AtomicFile, ReadersSeeTheOldContentsUntilItIsPublished) {
  const std::string path = WriteTestFile("file", "old");
  AtomicFile file(path);
  file.Append("ne");
  file.Append("w");
  EXPECT_EQ(MapFile(path).text(), "old");
  file.Replace();
  EXPECT_EQ(MapFile(path).text(), "new");
  EXPECT_THAT(ExpandGlob(TestPath("*")), ElementsAre(path));
}

TEST(AtomicFile, BypassingThePageCacheChangesNoByte) {
  constexpr size_t kBlock = AtomicFile::kDirectBlockBytes;
  std::string contents(2 * kBlock + 4097, 0);
  for (size_t i = 0; i < contents.size(); ++i) contents[i] = static_cast<char>(i % 251);
  for (const size_t size : {size_t{0}, size_t{5}, kBlock, contents.size()}) {
    const std::string_view wanted = std::string_view(contents).substr(0, size);
    for (const auto publish : {&AtomicFile::Replace, &AtomicFile::PublishOver}) {
      AtomicFile file(TestPath("file"));
      file.BypassPageCache();
      file.Append(wanted.substr(0, size / 7));
      file.Append(wanted.substr(size / 7));
      (file.*publish)();
      EXPECT_TRUE(MapFile(TestPath("file")).text() == wanted) << size;
    }
  }
}

TEST(AtomicFile, PublishNewLeavesAnExistingFileAloneAndNothingBehind) {
  const std::string path = TestPath("file");
  const auto publish = [&](const char* contents) {
    AtomicFile file(path);
    file.Append(contents);
    file.PublishNew();
  };
  publish("first");
  EXPECT_THAT(ErrorOf([&] { publish("second"); }, ErrorKind::kFailed), HasSubstr("exists"));
  EXPECT_EQ(MapFile(path).text(), "first");
  EXPECT_THAT(ExpandGlob(TestPath("*")), ElementsAre(path));
}

TEST(ExpandGlob, SortsFilesAndSkipsFoldersAndHiddenNames) {
  for (const char* name : {"b.txt", "a.txt", "C.txt", ".hidden.txt", "d.txt/e.txt", "f.bin"}) {
    WriteTestFile(name, "");
  }
  EXPECT_THAT(ExpandGlob(TestPath("*.txt")),
              ElementsAre(TestPath("C.txt"), TestPath("a.txt"), TestPath("b.txt")));
  EXPECT_THAT(ExpandGlob(TestPath("**/[ae].t?t")),
              ElementsAre(TestPath("a.txt"), TestPath("d.txt/e.txt")));
  EXPECT_THAT(ExpandGlob(TestPath("absent/*")), IsEmpty());
}

TEST(ExpandGlob, ANameThatExistsIsNotAPattern) {
  const std::string path = WriteTestFile("run[1]/a.txt", "");
  WriteTestFile("run1/b.txt", "");
  EXPECT_THAT(ExpandGlob(TestPath("run[1]/*.txt")), ElementsAre(path));
}

TEST(DiskCache, MakesAResultOnceAndAgainIfItsFileIsDamaged) {
  setenv("LOCKSTEP_CACHE", TestPath("").c_str(), 1);
  int made = 0;
  const auto find = [&](const std::string& key) {
    return DiskCache("things").FindOrMake(key, [&] { return key + std::to_string(++made); });
  };
  EXPECT_EQ(find("a"), "a1");
  EXPECT_EQ(find("b"), "b2");
  EXPECT_EQ(find("a"), "a1");
  const std::string file = "things/" + DiskCache::Digest("a");
  for (const std::string& damaged :
       {std::string(), std::string("aa1"), "aa9" + DiskCache::Digest("a1"),
        "bb2" + DiskCache::Digest("b2")}) {
    WriteTestFile(file, damaged);
    const std::string expected = "a" + std::to_string(made + 1);
    EXPECT_EQ(find("a"), expected);
  }
}

TEST(DiskCache, GoesOnWhereItCannotWrite) {
  setenv("LOCKSTEP_CACHE", WriteTestFile("not-a-folder", "").c_str(), 1);
  EXPECT_EQ(DiskCache("things").FindOrMake("a", [] { return "made"; }), "made");
}

}  // namespace
}  // namespace lockstep
