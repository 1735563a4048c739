#include "kernels/base/file/test_folder.h"

#include <filesystem>

#include "gtest/gtest.h"
#include "kernels/base/file/atomic_file.h"

namespace lockstep {

std::string TestPath(const std::string& name) {
  static std::string current;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string folder =
      absl::StrCat(testing::TempDir(), "lockstep-", test.test_suite_name(), ".", test.name());
  if (folder != current) {
    std::filesystem::remove_all(folder);
    std::filesystem::create_directories(folder);
    current = folder;
  }
  return absl::StrCat(folder, "/", name);
}

std::string WriteTestFile(const std::string& name, std::string_view contents) {
  std::string path = TestPath(name);
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  ReplaceFile(path, contents);
  return path;
}

std::string ErrorOf(const std::function<void()>& action, ErrorKind kind) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

}  // namespace lockstep
