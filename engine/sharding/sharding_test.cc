#include <numeric>
#include <set>

#include "engine/graph/wire.h"
#include "engine/ops/placement_ops.h"
#include "engine/ops/registry.h"
#include "engine/sharding/blocks.h"
#include "engine/sharding/stages.h"
#include "engine/testing/tensors.h"
#include "engine/training/loaded_plan.h"
#include "engine/training/step_graphs.h"
#include "engine/training/traced_model.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

using testing::ElementsAre;

constexpr Gpt2Config kGpt2 = {101, 16, 4, 4, 32};
constexpr LlamaConfig kLlama = {101, 16, 4, 8, 64, 4, 80};

TracedModel OnTokens(const ModelConfig& config) {
  return {config,
          {{{"inputs", {DType::kI32, {16}}}}, {{"targets", {DType::kI32, {16}}}}},
          Loss::kCrossEntropy};
}

Placement Cut(int dim, const std::vector<int64_t>& bounds, int64_t outer = 1) {
  return {Placement::Kind::kSharded, dim, outer, Bounds::Of(bounds)};
}

TEST(TensorSplit, CutsGpt2BetweenHeadsAndByVocabulary) {
  const TracedModel model = OnTokens(kGpt2);
  const Training training = model.Arrange({}, {.tensor = 3});
  const auto split = [&](const std::string& name) {
    return training.state.at("transformer." + name).over_tensor;
  };
  EXPECT_EQ(split("wte.weight"), Cut(0, {0, 34, 68, 101}));
  EXPECT_EQ(split("h.1.attn.c_attn.weight"), Cut(1, {0, 16, 24, 32}, 3));
  EXPECT_EQ(split("h.1.attn.c_attn.bias"), Cut(0, {0, 16, 24, 32}, 3));
  EXPECT_EQ(split("h.1.attn.c_proj.weight"), Cut(0, {0, 16, 24, 32}));
  EXPECT_EQ(split("h.1.mlp.c_fc.weight"), Cut(1, {0, 43, 86, 128}));
  EXPECT_EQ(split("h.1.mlp.c_proj.weight"), Cut(0, {0, 43, 86, 128}));
  for (const char* name : {"wpe.weight", "h.1.ln_1.weight", "h.1.mlp.c_proj.bias"})
    EXPECT_EQ(split(name), Placement()) << name;
}

TEST(TensorSplit, KeepsQueriesWithTheKeysThatTheyShare) {
  const TracedModel model = OnTokens(kLlama);
  const Training training = model.Arrange({}, {.tensor = 3});
  const auto split = [&](const std::string& name) {
    return training.state.at("model.layers.0." + name + "_proj.weight").over_tensor;
  };
  EXPECT_EQ(split("self_attn.q"), Cut(0, {0, 32, 48, 64}));
  EXPECT_EQ(split("self_attn.k"), Cut(0, {0, 16, 24, 32}));
  EXPECT_EQ(split("self_attn.o"), Cut(1, {0, 32, 48, 64}));
  EXPECT_EQ(split("mlp.gate"), Cut(0, {0, 27, 54, 80}));
  EXPECT_EQ(training.state.at("lm_head.weight").over_tensor, Cut(0, {0, 34, 68, 101}));
}

// As Megatron's does: four sums a layer, one each for the embedding and the head, and no logits.
TEST(TensorSplit, ATransformerExchangesOnlyItsResidualStreamAndTheLossesStatistics) {
  for (const bool bf16 : {false, true}) {
    for (const auto& [config, width] : {std::pair<ModelConfig, int>(kGpt2, 32), {kLlama, 64}}) {
      const TracedModel model = OnTokens(config);
      const Training training = model.Arrange({.bf16 = bf16}, {.tensor = 2});
      const Graph graph = TrainingSums(training.forward(Phase::kTrain, 3), training).graph;
      std::vector<int64_t> large;
      for (const Node& node : graph.nodes) {
        const int64_t each_token =
            node.op->collective ? NumElements(graph.type(node.inputs[0]).shape) / 48 : 0;
        if (each_token > 2) large.push_back(each_token);
      }
      EXPECT_EQ(large, std::vector<int64_t>(4 * 4 + 2, width));
    }
  }
}

TEST(Blocks, FollowTheNumberedModules) {
  EXPECT_THAT(OnTokens(kLlama).blocks(),
              ElementsAre("model.embed_tokens", "model.layers.0", "model.layers.1",
                          "model.layers.2", "model.layers.3", "model.norm", "lm_head"));
}

TEST(Blocks, ThatRepeatAreDroppedUnlessTheyTrainDifferently) {
  const TracedModel model = OnTokens(kLlama);
  const Training training = model.Arrange({}, {});
  const Graph forward = training.forward(Phase::kTrain, 2);
  EXPECT_THAT(DropRepeatedBlocks(forward, training.parameters).stands_for,
              ElementsAre(0, 1, 1, 1, 1, 5, 6));
  EXPECT_THAT(DropRepeatedBlocks(forward, {"model.layers.2.mlp.up_proj.weight"}).stands_for,
              ElementsAre(0, 1, 1, 3, 4, 5, 6));
}

TEST(RemakePointwiseValues, KeepsAnActivationsInputAloneAndRepeatsNoProduct) {
  const TracedModel model = OnTokens(kGpt2);
  const Training training = model.Arrange({}, {});
  const Graph graph = TrainingSums(training.forward(Phase::kTrain, 3), training).graph;
  std::set<ValueId> forward_values, kept_of_the_mlps_width;
  int products = 0;
  for (const Node& node : graph.nodes) {
    products += node.op->name == "matmul" ? 1 : 0;
    if (!node.section.backward) forward_values.insert(node.outputs.begin(), node.outputs.end());
    for (ValueId input : node.inputs) {
      if (node.section.backward && forward_values.contains(input) &&
          NumElements(graph.type(input).shape) == 3 * 16 * 128) {
        kept_of_the_mlps_width.insert(input);
      }
    }
  }
  EXPECT_EQ(kept_of_the_mlps_width.size(), 4);
  EXPECT_EQ(products, 3 * (4 * 4 + 1));
}

TEST(BalanceStages, MakesTheCostliestStageTheLeastThatItCanBe) {
  EXPECT_THAT(BalanceStages({1, 4, 4, 4, 4, 9}, 3), ElementsAre(0, 0, 0, 1, 1, 2));
  EXPECT_THAT(BalanceStages({1, 1, 100}, 3), ElementsAre(0, 1, 2));
  EXPECT_THAT(BalanceStages({100, 1, 1, 1}, 3), ElementsAre(0, 1, 2, 2));
}

TEST(OneForwardOneBackward, KeepsAsManyMicroBatchesInFlightAsThereAreStagesLeft) {
  const auto turns = [](int stage, int rounds) {
    std::string text;
    for (const auto [round, backward] : OneForwardOneBackward(stage, 3, rounds))
      absl::StrAppend(&text, backward ? "B" : "F", round);
    return text;
  };
  EXPECT_EQ(turns(0, 4), "F0F1F2B0F3B1B2B3");
  EXPECT_EQ(turns(1, 4), "F0F1B0F2B1F3B2B3");
  EXPECT_EQ(turns(2, 4), "F0F1F2F3");
  EXPECT_EQ(turns(0, 1), "F0B0");
}

TEST(StateShards, TheRunsOfAnyRangeCoverItOnce) {
  for (int seed = 0; seed < 200; ++seed) {
    Draws draws(seed);
    const Parallelism mesh = {static_cast<int>(draws.Int(1, 4)), static_cast<int>(draws.Int(1, 3))};
    const auto dim = static_cast<int>(draws.Int(0, 2));
    StateShards shards = {.type = {DType::kU8, {draws.Int(1, 5), draws.Int(1, 5), draws.Int(1, 5)}},
                          .over_data = draws.Flip()};
    shards.over_tensor =
        Cut(dim, Bounds(shards.type.shape[dim], mesh.tensor).List(), draws.Int(1, 3));
    shards.type.shape[dim] *= shards.over_tensor.outer;
    const int64_t offset = draws.Int(0, shards.type.bytes() - 1);
    std::vector<int> copies(draws.Int(1, shards.type.bytes() - offset));
    for (int rank : shards.Sources(mesh)) {
      std::optional<int64_t> next;
      for (const ShardRun& run : shards.RunsOn(mesh, rank, offset, std::ssize(copies))) {
        for (int64_t i = 0; i < run.bytes; ++i) ++copies.at(run.global - offset + i);
        EXPECT_EQ(run.local, next.value_or(run.local));
        next = run.local + run.bytes;
      }
      EXPECT_LE(next.value_or(0), shards.BytesOn(mesh, rank));
    }
    EXPECT_THAT(copies, testing::Each(1)) << seed;
  }
}

// What the first rank allocates, over the bytes of the model's weights.
double MemoryInWeights(const Gpt2Config& config, int64_t batch, const Parallelism& mesh,
                       std::optional<int64_t> micro_batch = {}) {
  const TracedModel model = OnTokens(config);
  const TestDevice device("cpu");
  LoadedPlan loaded(
      model.Compile({.optimizer = AdamWConfig{}, .micro_batch = micro_batch}, {mesh, {batch}}), 0,
      *device);
  const Workspace::Needs needs = loaded.workspace().needs();
  auto bytes = static_cast<double>(needs.arena_bytes + needs.slot_bytes);
  for (const auto& [name, port_bytes] : needs.ports) bytes += static_cast<double>(port_bytes);
  double weights = 0;
  for (const ModelTensor& tensor : model.tensors())
    weights += static_cast<double>(tensor.type.bytes());
  return bytes / weights;
}

TEST(Memory, EachStrategySavesWhatItShould) {
  const Gpt2Config wide = {101, 16, 12, 8, 1024};
  EXPECT_NEAR(MemoryInWeights(wide, 4, {4}), 4, 0.1);
  EXPECT_NEAR(MemoryInWeights(wide, 8, {4}, 1), 4, 0.1);
  EXPECT_NEAR(MemoryInWeights(wide, 4, {.data = 4, .shard = Shard::kOptimizer}), 0.75 + 1, 0.25);
  EXPECT_NEAR(MemoryInWeights(wide, 4, {.data = 4, .shard = Shard::kAll}), 1.15, 0.2);
  EXPECT_NEAR(MemoryInWeights(wide, 8, {.data = 4, .shard = Shard::kAll}, 1), 1.25, 0.2);
  EXPECT_NEAR(MemoryInWeights(wide, 1, {.tensor = 4}), 1, 0.1);
  const Gpt2Config deep = {101, 16, 12, 2, 16};
  EXPECT_LT(MemoryInWeights(deep, 256, {.recompute = true}), MemoryInWeights(deep, 256, {}) / 4);
}

}  // namespace
}  // namespace lockstep
