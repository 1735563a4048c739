#include "engine/planning/planner.h"

#include <cmath>

#include "comm/testing/ranks.h"
#include "engine/planning/measure.h"
#include "engine/testing/tensors.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr double kGibibyte = 1 << 30;
constexpr LlamaConfig kBillion = {32000, 2048, 16, 16, 2048, 8, 5632};

class Planning : public testing::Test {
 protected:
  Planning() {
    machine_.set_device("cuda");
    machine_.set_workers_per_host(4);
    machine_.set_memory(80 * kGibibyte);
    machine_.mutable_f32()->set_matmul(1e14);
    machine_.mutable_f32()->set_convolution(1e14);
    machine_.mutable_f32()->set_attention(1e14);
    machine_.set_elementwise(1e13);
    machine_.set_bandwidth(2e12);
    machine_.set_launch(2e-6);
    machine_.mutable_inside_host()->set_bandwidth(3e11);
    machine_.mutable_between_hosts()->set_bandwidth(4e10);
  }

  Choice Choose(int workers, const ModelConfig& config = kBillion,
                const TensorType& input = {DType::kI32, {2048}},
                const Shape& target = {2048}) const {
    const TracedModel model(config, {{{"inputs", input}}, {{"targets", {DType::kI32, target}}}},
                            Loss::kCrossEntropy);
    PlanningJob job = job_;
    job.workload = [&](const Layout& layout) { return Workload{layout.mesh, {job_.batch}}; };
    return Planner(model, job, "cuda").Choose({machine_, workers});
  }

  proto::Machine machine_;
  PlanningJob job_ = {.recipe = {.optimizer = AdamWConfig{}}, .batch = 32};
};

TEST_F(Planning, TakesPlainDataParallelismWhereThereIsRoom) {
  EXPECT_EQ(ToString(Choose(8).chosen), "data 8");
}

TEST_F(Planning, LessMemoryGivesALayoutThatFitsAndIsNoFaster) {
  double seconds = 0;
  for (const double gibibytes : {40, 16, 8, 6}) {
    machine_.set_memory(gibibytes * kGibibyte);
    const Choice choice = Choose(8);
    EXPECT_LE(choice.chosen.peak_bytes, machine_.memory());
    EXPECT_EQ(std::ssize(choice.chosen.memory), choice.chosen.mesh.pipeline);
    EXPECT_GE(choice.chosen.step_seconds, 0.92 * seconds);
    seconds = choice.chosen.step_seconds;
  }
}

TEST_F(Planning, CutsIntoStagesAcrossASlowNetworkAndSplitsTensorsOnlyInsideAHost) {
  machine_.mutable_between_hosts()->set_bandwidth(1e8);
  EXPECT_EQ(Choose(8).chosen.mesh.pipeline % 2, 0);
  job_.batch = 1;
  machine_.mutable_between_hosts()->set_bandwidth(3e11);
  EXPECT_EQ(Choose(8).chosen.mesh.tensor, 4);
}

TEST_F(Planning, KeepsTheKeysThatAreGiven) {
  job_.keys = {.tensor = 8, .shard = Shard::kAll, .recompute = true};
  job_.recipe.micro_batch = 3;
  EXPECT_EQ(ToString(Choose(16).chosen), "data 2 × tensor 8, shard all, recompute, micro-batch 3");
}

TEST_F(Planning, NeverChoosesAMicroBatchUnderBatchNorm) {
  job_.batch = 1024;
  machine_.set_memory(4 * kGibibyte);
  const Layout layout =
      Choose(2, ResNetConfig{18, 10, true}, {DType::kF32, {3, 32, 32}}, {}).chosen;
  EXPECT_FALSE(layout.micro_batch);
  EXPECT_TRUE(layout.mesh.recompute);
}

TEST_F(Planning, ARefusalNamesAMemoryAndANumberOfWorkersThatDoWork) {
  machine_.set_memory(6 * kGibibyte);
  const std::string message = ErrorOf([&] { Choose(1); });
  const auto number_after = [&](std::string_view words) {
    return std::stoi(message.substr(message.find(words) + words.size()));
  };
  ASSERT_THAT(message, AllOf(HasSubstr("would do is "), HasSubstr("would fit on ")));
  const int workers = number_after("would fit on ");
  EXPECT_NO_THROW(Choose(workers));
  EXPECT_ANY_THROW(Choose(workers - 1));
  machine_.set_memory(number_after("would do is ") * 1048576.0);
  EXPECT_NO_THROW(Choose(1));
  machine_.set_memory(machine_.memory() * 0.99);
  EXPECT_ANY_THROW(Choose(1));
}

TEST_F(Planning, StagesOfOneHostNeverUseItsNetwork) {
  job_.keys.pipeline = 3;
  machine_.set_workers_per_host(3);
  const double seconds = Choose(3).chosen.step_seconds;
  machine_.mutable_between_hosts()->set_bandwidth(1);
  EXPECT_EQ(Choose(3).chosen.step_seconds, seconds);
}

TEST_F(Planning, MoreStagesThanBlocksAreRefused) {
  job_.keys.pipeline = 32;
  EXPECT_THAT(ErrorOf([&] { Choose(32); }), HasSubstr("has blocks, which is 19"));
}

TEST(Measure, GivesEveryRateOfADeviceAndTheSameLinkToBothRanks) {
  constexpr int64_t kMostBytes = 4 << 20;
  proto::Machine machine;
  MeasureDevice(*TestDevice("cpu"), false, kMostBytes, machine);
  for (const double rate :
       {machine.f32().matmul(), machine.f32().convolution(), machine.f32().attention(),
        machine.elementwise(), machine.bandwidth(), machine.cache_bandwidth(), machine.launch()}) {
    EXPECT_TRUE(rate > 0 && std::isfinite(rate));
  }
  std::array<double, 2> bandwidths = {};
  RunOnRanks(2, [&](Communicator& pair) {
    bandwidths[pair.rank()] = MeasureLink(pair, *TestDevice("cpu"), kMostBytes).bandwidth();
  });
  EXPECT_GT(bandwidths[0], 0);
  EXPECT_EQ(bandwidths[0], bandwidths[1]);
}

}  // namespace
}  // namespace lockstep
