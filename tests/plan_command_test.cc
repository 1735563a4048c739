// trainctl plan, and what a launch says of its plan.
#include <gmock/gmock.h>

#include <filesystem>

#include "kernels/base/file/test_folder.h"
#include "tests/command_runner.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

class PlanCommand : public JobTest {
 protected:
  static CommandResult Plan(std::vector<std::string> extra, const CommandOptions& options = {}) {
    extra.insert(extra.begin(), {"plan", "job.yaml"});
    return RunTrainctl(extra, options);
  }

  static std::string Refusal(const std::vector<std::string>& extra) {
    const CommandResult result = Plan(extra);
    EXPECT_EQ(result.code, 2);
    EXPECT_EQ(result.out, "");
    return result.err;
  }

  const std::string h100_ = std::filesystem::absolute("deploy/clusters/h100.yaml");
};

TEST_F(PlanCommand, WritesNothingAndSaysWhatALaunchThenDoes) {
  const CommandResult planned = Plan(SmallGpt({"parallel=auto", "--json"}));
  ASSERT_EQ(planned.code, 0) << planned.err;
  EXPECT_FALSE(Exists("run"));
  const json plan = json::parse(planned.out);
  EXPECT_GT(plan.at("peak_bytes"), 0);
  EXPECT_GT(plan.at("step_seconds"), 0);
  EXPECT_THAT(Train(SmallGpt({"parallel=auto"})).out, HasSubstr("Layout: "));
  EXPECT_EQ(json::parse(ReadText("run/plan.json")), plan);
}

TEST_F(PlanCommand, WorkersMeasureThemselvesOnlyOnce) {
  const CommandOptions own_cache = {.environment = {{"LOCKSTEP_CACHE", TestPath("cache")}}};
  for (const std::string run : {"first", "second"}) {
    ASSERT_EQ(RunTrainctl(LaunchWith({"output=" + run}), own_cache).code, 0);
    EXPECT_EQ(ReadText(run + "/logs/worker-1.log").find("measured its rates") != std::string::npos,
              run == "first");
  }
}

TEST_F(PlanCommand, PredictsTheBytesThatAreSent) {
  for (const char* layout :
       {"parallel={data: 2, shard: none}", "parallel={data: 2, shard: all}", "parallel.tensor=2"}) {
    Train(SmallGpt({layout, "--fresh", "model.width=64"}));
    const double predicted = json::parse(ReadText("run/plan.json")).at("sent_bytes");
    EXPECT_NEAR(Status().at("workers").at(0).at("sent_bytes").get<double>() / 20, predicted,
                0.1 * predicted)
        << layout;
  }
}

TEST_F(PlanCommand, CountsTheBatchesThatTheLoaderHolds) {
  WriteFloats("train-x.npy", {101, 100'000}, std::vector<float>(size_t{101} * 100'000));
  const CommandResult result = Plan({"data.eval=null", "cluster.workers=1",
                                     "train={batch: 100, micro_batch: 1, steps: 1}", "--json"});
  EXPECT_GT(json::parse(result.out).at("stages").at(0).at("memory").at("runtime"), (50 + 2 * 38)
                                                                                       << 20);
}

TEST_F(PlanCommand, ShowsMemoryByKindAndTheRunnersUp) {
  EXPECT_THAT(Plan(SmallGpt({"parallel=auto"})).out,
              AllOf(HasSubstr("Layout "), HasSubstr("Optimizer"), HasSubstr("transformer.wte to"),
                    HasSubstr("Why it lost")));
}

TEST_F(PlanCommand, DrawsEachStageWithItsCollectives) {
  EXPECT_THAT(Plan(SmallGpt({"cluster.workers=8", kEveryStrategy, "--dot"})).out,
              AllOf(testing::StartsWith("digraph"), HasSubstr("stage 1"),
                    HasSubstr("all_gather\\nover data"), HasSubstr("all_reduce\\nover tensor"),
                    HasSubstr("style=dashed")));
}

TEST_F(PlanCommand, LaysOutA70BLlamaOnDescribedGpusWithNoData) {
  const CommandResult result =
      RunTrainctl({"plan", std::filesystem::absolute("examples/llama/70b.yaml"), "--cluster", h100_,
                   "cluster.workers=1024", "--json"});
  ASSERT_EQ(result.code, 0) << result.err;
  const json plan = json::parse(result.out);
  const json& mesh = plan.at("parallel");
  EXPECT_EQ(
      mesh.at("data").get<int>() * mesh.at("tensor").get<int>() * mesh.at("pipeline").get<int>(),
      1024);
  EXPECT_LE(mesh.at("tensor"), 8);
  EXPECT_LE(plan.at("peak_bytes"), int64_t{79} << 30);
}

TEST_F(PlanCommand, ALayoutThatDoesNotMakeTheWorkersIsRefused) {
  EXPECT_THAT(Refusal({"parallel={data: 2, tensor: 2, pipeline: 1}"}),
              AllOf(HasSubstr("is 2 × 2 × 1"), HasSubstr("use 4")));
  EXPECT_THAT(Refusal({"parallel.tensor=3"}), HasSubstr("must divide the workers"));
  EXPECT_THAT(Refusal({"cluster.workers=4", "parallel.pipeline=4"}), HasSubstr("the model has 2"));
  EXPECT_THAT(Refusal({"cluster.workers=auto", "parallel={data: 1024, tensor: 2}"}),
              HasSubstr("at most 1024"));
  EXPECT_THAT(Refusal({"parallel.shard=zero3"}), HasSubstr("none, optimizer, all"));
  EXPECT_THAT(Refusal({"cluster.memory=lots"}), HasSubstr("such as 2GiB"));
  EXPECT_THAT(Refusal({"cluster.memory=2MiB"}), HasSubstr("No number of workers"));
}

TEST_F(PlanCommand, ABadClusterFileIsRefusedAtItsLine) {
  WriteTestFile("typo.yaml", "name: x\nmemroy: 1GiB\n");
  EXPECT_THAT(Refusal({"--cluster=typo.yaml"}),
              AllOf(HasSubstr("typo.yaml:2:1"), HasSubstr("\"memory\"")));
  WriteTestFile("empty.yaml", "");
  EXPECT_THAT(Refusal({"--cluster=empty.yaml"}), HasSubstr("a cluster file is a map"));
  EXPECT_THAT(Refusal({"--cluster=none.yaml"}), HasSubstr("cannot read the cluster file"));
  EXPECT_THAT(Refusal({"--json", "--dot"}), HasSubstr("not both"));
}

}  // namespace
}  // namespace lockstep
