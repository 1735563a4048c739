#include "scheduler/planner/inputs.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "kernels/base/file/test_folder.h"
#include "scheduler/job/job_file.h"

namespace lockstep {
namespace {

class Inputs : public testing::Test {
 protected:
  void Record() {
    job_ = LoadJob(WriteTestFile("job.yaml", R"(
model: {type: gpt2, vocab: 256, context: 8, layers: 1, heads: 1, width: 8}
data: {format: text, train: "*.txt"}
train: {batch: 1, steps: 1})"))
               .job;
    RecordInputs(job_, work_);
    CheckInputs(job_, work_);
  }
  std::string Complaint() {
    return ErrorOf([&] { CheckInputs(job_, work_); });
  }
  static void Flip(const std::string& path, int64_t offset) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const auto byte = static_cast<char>(file.seekg(offset).get() ^ 1);
    file.seekp(offset).put(byte);
  }

  proto::Job job_;
  proto::Work work_;
};

TEST_F(Inputs, AnyByteOfASmallFileCounts) {
  constexpr int64_t kSize = 300'001;
  const std::string path = WriteTestFile("a.txt", std::string(kSize, 'a'));
  Record();
  for (int64_t offset = 0; offset < kSize; offset += 30'000) {
    Flip(path, offset);
    EXPECT_THAT(Complaint(), testing::HasSubstr("a.txt has other contents")) << offset;
    Flip(path, offset);
  }
}

TEST_F(Inputs, BothEndsOfAHugeFileCount) {
  constexpr int64_t kSize = (int64_t{5} << 30) + 7;
  const std::string path = WriteTestFile("a.txt", "");
  std::filesystem::resize_file(path, kSize);
  Record();
  for (const int64_t offset : {int64_t{0}, kSize - 1}) {
    Flip(path, offset);
    EXPECT_THAT(Complaint(), testing::HasSubstr("other contents"));
    Flip(path, offset);
  }
  std::filesystem::remove(path);
}

TEST_F(Inputs, AFileThatIsAddedResizedOrMissingIsNamed) {
  const std::string path = WriteTestFile("a.txt", "abc");
  WriteTestFile("empty.txt", "");
  Record();
  WriteTestFile("b.txt", "abc");
  EXPECT_THAT(Complaint(), testing::HasSubstr("b.txt matches the job's glob here"));
  WriteTestFile("a.txt", "abcd");
  EXPECT_THAT(Complaint(), testing::HasSubstr("a.txt has 4 bytes here, but had 3"));
  std::filesystem::remove(path);
  EXPECT_THAT(Complaint(), testing::ContainsRegex("a.txt.*No such file"));
}

}  // namespace
}  // namespace lockstep
