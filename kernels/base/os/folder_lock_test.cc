#include "kernels/base/os/folder_lock.h"

#include <gmock/gmock.h>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

TEST(FolderLock, HasOneHolderAtATime) {
  WriteTestFile("run/file", "");
  std::unique_ptr<FolderLock> lock = FolderLock::TryAcquire(TestPath("run"));
  ASSERT_NE(lock, nullptr);
  EXPECT_EQ(FolderLock::TryAcquire(TestPath("run/../run")), nullptr);
  lock.reset();
  EXPECT_NE(FolderLock::TryAcquire(TestPath("run")), nullptr);
}

TEST(FolderLock, NamesAFolderThatCannotBeOpened) {
  const std::string file = WriteTestFile("file", "");
  EXPECT_EQ(ErrorOf([&] { FolderLock::TryAcquire(file); }),
            "cannot open " + file + ": Not a directory");
}

}  // namespace
}  // namespace lockstep
