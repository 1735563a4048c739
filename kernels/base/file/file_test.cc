#include <sys/stat.h>

#include <string>

#include "gmock/gmock.h"
#include "kernels/base/file/atomic_file.h"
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

}  // namespace
}  // namespace lockstep
