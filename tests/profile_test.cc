// trainctl launch --profile.
#include <gmock/gmock.h>

#include <set>

#include "tests/command_runner.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

class Profile : public JobTest {
 protected:
  static nlohmann::json RowOf(const nlohmann::json& table, const std::string& name) {
    for (const nlohmann::json& row : table) {
      if (row.at("name") == name) return row;
    }
    ADD_FAILURE() << "there is no " << name << " in " << table;
    return {};
  }
};

TEST_F(Profile, CountsEveryProductAndLeavesTheResultAlone) {
  const std::string layers =
      "model.layers=[{linear: {features: 8}}, relu, {linear: {features: 3}}]";
  const std::string layout = "parallel={data: 2, shard: none, recompute: false}";
  Train({layers, layout, "train.steps=9", "output=plain"});
  EXPECT_FALSE(Exists("plain/profile.json"));
  const CommandResult result = Train({layers, layout, "train.steps=9", "--profile"});
  EXPECT_TRUE(ReadText("plain/model.safetensors") == ReadText("run/model.safetensors"));
  for (const char* text : {"Profile of 8 steps", "GFLOP/s", "all_reduce (data)", "(update)"})
    EXPECT_THAT(result.out, testing::HasSubstr(text));

  const auto profile = nlohmann::json::parse(ReadText("run/profile.json"));
  // Each worker has 5 samples. The first layer's input needs no gradient.
  const double flops = 2 * 5 * (2 * kFeatures * 8 + 3 * 8 * 3);
  EXPECT_DOUBLE_EQ(RowOf(profile["by_op"], "matmul").at("flops"), flops);
  EXPECT_DOUBLE_EQ(RowOf(profile["by_module"], "2").at("flops"), 2 * 5 * 3 * 8 * 3);
  EXPECT_DOUBLE_EQ(RowOf(profile["by_op"], "wait for data").at("calls"), 1);
  ASSERT_EQ(profile["workers"].size(), 2);
  for (const nlohmann::json& worker : profile["workers"]) {
    double parts = 0;
    for (const char* part : {"kernel_seconds", "collective_seconds", "data_seconds"}) {
      EXPECT_GT(worker.at(part), 0);
      parts += worker.at(part).get<double>();
    }
    EXPECT_LE(parts, worker.at("step_seconds"));
  }
}

TEST_F(Profile, OneTraceHoldsTheFirstStepsOfEveryWorker) {
  Train(SmallGpt({"parallel={pipeline: 2}", "train.steps=14", "--profile"}));
  std::map<int, std::multiset<std::string>> names;
  const auto trace = nlohmann::json::parse(ReadText("run/trace.json"));
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    names[event.at("pid")].insert(event.at("name"));
    if (event.at("ph") == "X") {
      EXPECT_TRUE(event.at("ts") >= 0 && event.at("dur") >= 0) << event;
    }
  }
  ASSERT_EQ(names.size(), 2);
  for (const auto& [rank, own] : names) {
    EXPECT_EQ(own.count("process_name"), 1);
    EXPECT_EQ(own.count("step"), 10);
    EXPECT_TRUE(own.contains("send and receive (pipeline)"));
  }
}

TEST_F(Profile, ARunOfOneStepOrOneThatIsStoppedHasOneToo) {
  EXPECT_THAT(Train({"train.steps=1", "output=one", "--profile"}).out,
              testing::HasSubstr("Profile of 1 step:"));
  RunningCommand job(LaunchWith({kEndless, "--profile"}));
  job.AwaitStepAfter(2);
  EXPECT_EQ(RunTrainctl({"stop", "run"}).code, 0);
  EXPECT_THAT(job.Wait().out, testing::HasSubstr("Perfetto opens"));
}

}  // namespace
}  // namespace lockstep
