// Jobs that are refused: exit 2, with no worker started and nothing written.
#include <gmock/gmock.h>

#include "kernels/base/file/test_folder.h"
#include "tests/command_runner.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Refused : public JobTest {
 protected:
  // Returns the message. A worker cannot start without leaving its log in the run directory.
  static std::string Refusal(const std::vector<std::string>& arguments) {
    const CommandResult result = RunTrainctl(arguments);
    EXPECT_EQ(result.code, 2) << result.err;
    EXPECT_EQ(result.out, "");
    EXPECT_FALSE(Exists("run"));
    return result.err;
  }
};

TEST_F(Refused, BadCommandsAndFlags) {
  EXPECT_THAT(Refusal({}), HasSubstr("--help"));
  EXPECT_THAT(Refusal({"lunch", "job.yaml"}), HasSubstr("unknown command \"lunch\""));
  EXPECT_THAT(Refusal({"launch"}), HasSubstr("needs a job file"));
  EXPECT_THAT(Refusal({"launch", "absent.yaml"}), HasSubstr("absent.yaml"));
  EXPECT_THAT(Refusal(LaunchWith({"--follow"})), HasSubstr("launch does not take --follow"));
  EXPECT_THAT(Refusal(LaunchWith({"--flagfile=x"})), HasSubstr("unknown flag --flagfile"));
  EXPECT_THAT(Refusal(LaunchWith({"--fresh=maybe"})), HasSubstr("--fresh cannot be \"maybe\""));
  EXPECT_EQ(RunTrainctl({}, {.program = "traind"}).code, 2);
  EXPECT_EQ(RunTrainctl({"--join"}, {.program = "traind"}).code, 2);
}

TEST_F(Refused, ButHelpIsNot) {
  const CommandResult result = RunTrainctl({"launch", "--help"});
  EXPECT_EQ(result.code, 0);
  EXPECT_THAT(result.out, AllOf(HasSubstr("trainctl launch JOB"), HasSubstr("\n  --fresh")));
}

TEST_F(Refused, AnUnknownKey) {
  WriteTestFile("job.yaml", ReadText("job.yaml") + "sed: 3\n");
  EXPECT_THAT(Refusal(LaunchWith()), AllOf(HasSubstr("job.yaml:12:1: "), HasSubstr("\"seed\"")));
}

TEST_F(Refused, MissingOrTruncatedData) {
  EXPECT_THAT(Refusal(LaunchWith({"data.train.inputs=absent.npy"})), HasSubstr("absent.npy"));
  WriteTestFile("eval-x.npy", ReadText("eval-x.npy").substr(0, 200));
  EXPECT_THAT(Refusal(LaunchWith()), AllOf(HasSubstr("job.yaml:7:"), HasSubstr("eval-x.npy")));
}

TEST_F(Refused, CountsThatDisagree) {
  EXPECT_THAT(Refusal(LaunchWith({"data.train.targets=eval-y.npy"})),
              AllOf(HasSubstr("101"), HasSubstr("eval-y.npy")));
}

TEST_F(Refused, ALabelOutOfRangeWithItsSample) {
  Samples samples = Samples::Random(101, 1);
  samples.labels[57] = kClasses;
  samples.Write("train");
  EXPECT_THAT(Refusal(LaunchWith()), AllOf(HasSubstr("job.yaml:6:"), HasSubstr("sample 57")));
}

TEST_F(Refused, AModelThatDoesNotFitTheDataAtItsLayer) {
  std::string job = ReadText("job.yaml");
  WriteTestFile("job.yaml", job.replace(job.find("tanh"), 4, "{max_pool: {kernel: 2}}"));
  const std::string message = Refusal(LaunchWith());
  EXPECT_THAT(message, HasSubstr("job.yaml:3:38: "));
  EXPECT_EQ(message.find("job.yaml"), message.rfind("job.yaml")) << message;
}

TEST_F(Refused, AGlobThatMatchesNothing) {
  EXPECT_THAT(Refusal(LaunchWith({"optimizer.no_decay=['*.gain']"})), HasSubstr("*.gain"));
}

TEST_F(Refused, WeightsThatDoNotFitByName) {
  Train({"output=narrow", "model.layers=[{linear: {features: 8}}, tanh, {linear: {features: 3}}]"});
  EXPECT_THAT(Refusal(LaunchWith({"model.weights=narrow/model.safetensors"})),
              HasSubstr("0.weight"));
}

}  // namespace
}  // namespace lockstep
