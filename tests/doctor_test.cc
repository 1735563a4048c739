#include <gmock/gmock.h>

#include "tests/command_runner.h"
#include "tests/run_files.h"

namespace lockstep {
namespace {

class Doctor : public JobTest {};

TEST_F(Doctor, ChecksWhatIsThereAndSaysWhyTheRestIsNot) {
  const CommandResult result = RunTrainctl({"doctor"});
  EXPECT_EQ(result.code, 0) << result.err;
  for (const char* line : {"cpu: ok\n", "  oneDNN 3.", "match the reference kernels\n",
                           "cuda: missing\n  CUDA_VISIBLE_DEVICES is empty", "shm: ok\n",
                           "gloo: ok\n", "nccl: missing\n"}) {
    EXPECT_THAT(result.out, testing::HasSubstr(line));
  }
}

TEST_F(Doctor, ChecksOneKernelOnRequest) {
  const auto report = nlohmann::json::parse(
      RunTrainctl({"doctor", "--json", "--full", "--only", "cpu/Softmax"}).out);
  EXPECT_EQ(report.size(), 1);
  EXPECT_EQ(report["cpu"]["checks"][1],
            (nlohmann::json{{"name", "cpu/Softmax"}, {"cases", 90}, {"fault", nullptr}}));
}

TEST_F(Doctor, RefusesWhatItDoesNotKnow) {
  for (const auto& [argument, cause] : {std::pair{"--only=tpu", "not \"tpu\""},
                                        {"--only=cpu/Sort", "Matmul"},
                                        {"--fresh", "does not take --fresh"},
                                        {"job.yaml", "only flags"}}) {
    const CommandResult result = RunTrainctl({"doctor", argument});
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, testing::HasSubstr(cause));
  }
}

// The same commands serve a machine that has nothing of NVIDIA's.
TEST_F(Doctor, AJobThatNeedsAGpuIsRefusedWithoutOne) {
  const CommandResult result =
      RunTrainctl(LaunchWith({"cluster.device=cuda"}), {.sees_gpus = true});
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(
      result.err,
      testing::ContainsRegex(
          "cuda cannot be used: (there is no NVIDIA driver|this build has no cuda|CUDA_VISIBLE)"));
}

}  // namespace
}  // namespace lockstep
