#include "engine/graph/text.h"
#include "engine/passes/bucket.h"
#include "engine/passes/differentiate.h"
#include "engine/passes/fuse.h"
#include "engine/passes/localize.h"
#include "engine/passes/partition.h"
#include "engine/passes/simplify.h"
#include "engine/passes/sums.h"
#include "engine/testing/tensors.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(Differentiate, AddsGradientsInTheOrderThatBackwardMakesThem) {
  const Graph graph = Differentiate(ParseGraph(R"(
    x = input f32[1,2]
    first = input f32[2,2]
    second = input f32[2,1]
    unused = input f32[3]
    h = matmul x, first
    y = matmul h, second
    output $loss = y)"),
                                    {"first", "second", "unused"});
  std::vector<std::string> names;
  names.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) names.push_back(output.name);
  EXPECT_THAT(names, ElementsAre("$loss", "$gradient/second", "$gradient/first"));
  EXPECT_THAT(OpNames(graph), Contains("matmul").Times(5));
}

TEST(Simplify, PoolsBeforeReluUnlessTheReluIsNeededAnyway) {
  const std::string text = R"(
    x = input f32[1,1,4,4]
    r = relu x
    y = max_pool r size=[2,2] stride=[2,2] padding=[0,0]
    output y)";
  EXPECT_THAT(OpNames(Simplify(ParseGraph(text))), ElementsAre("max_pool", "relu"));
  EXPECT_THAT(OpNames(Simplify(ParseGraph(text + "\noutput r"))), ElementsAre("relu", "max_pool"));
}

TEST(ExtractSums, RefusesAWriteThatMicroBatchesCouldNotShare) {
  const Graph graph = ParseGraph("state = input f32[2]\ny = tanh state\noutput state = y");
  EXPECT_THAT(ErrorOf([&] { ExtractSums(graph); }), HasSubstr("writes state other than by Fold"));
}

TEST(Partition, ContractingAShardedDimensionNeedsAnAllReduce) {
  const Graph graph = ParseGraph(R"(
    x = input f32[8,16] {shard 1}
    w = input f32[16,4] {shard 0}
    y = matmul x, w
    output y)");
  EXPECT_THAT(OpNames(Partition(graph, 2)), ElementsAre("matmul", "all_reduce"));
  EXPECT_THAT(OpNames(Partition(graph, 1)), ElementsAre("matmul"));
}

TEST(Partition, PartialSumsPassThroughLinearOpsOnly) {
  const Graph graph = ParseGraph(R"(
    a = input f32[4] {partial}
    b = input f32[4] {partial}
    both = add a, b
    square = reshape both shape=[2,2]
    y = tanh square
    output y)");
  EXPECT_THAT(OpNames(Partition(graph, 2)), ElementsAre("add", "reshape", "all_reduce", "tanh"));
}

TEST(Partition, BatchNormOverAShardedBatchExchangesOnlyStatistics) {
  const Graph graph = Partition(ParseGraph(R"(
    x = input f32[6,5,3,3] {shard 0}
    w = input f32[5]
    y, mean, variance = batch_norm x, w, w epsilon=1e-5
    output variance)"),
                                3);
  EXPECT_THAT(OpNames(graph), Contains("all_reduce").Times(2));
  for (const Node& node : graph.nodes) {
    if (node.op->collective) {
      EXPECT_EQ(graph.type(node.inputs[0]).shape, Shape{5});
    }
  }
}

TEST(Partition, EachRankDrawsOnlyItsOwnRandomNumbers) {
  const Graph graph = Partition(ParseGraph(R"(
    key = input i64[3]
    x = input f32[4,10] {shard 0}
    noise = random key shape=[4,10] stream=7 offset=0 strides=[10,1]
    y = mul x, noise
    total = sum y axes=[0,1]
    output total)"),
                                3);
  EXPECT_THAT(OpNames(graph), Not(Contains("reshard")));
  EXPECT_THAT(ToString(Localize(graph, 2)),
              HasSubstr("random key shape=[1,10] stream=7 offset=30"));
}

TEST(Localize, ShardsMayBeUnevenOrEmpty) {
  const Graph graph = Partition(ParseGraph(R"(
    x = input f32[2,3,4] {shard 0}
    rows = reshape x shape=[6,4]
    total = sum rows axes=[0]
    output total)"),
                                3);
  EXPECT_THAT(ToString(Localize(graph, 1)), HasSubstr("reshape x shape=[3,4]"));
  EXPECT_THAT(ToString(Localize(graph, 2)), HasSubstr("reshape x shape=[0,4]"));
}

TEST(BucketCollectives, StartsEachFullBucketAsSoonAsItsInputsExist) {
  const Graph graph = ParseGraph(R"(
    x = input f32[4]
    a = neg x
    b = exp a
    c = tanh b
    sum_a = all_reduce a
    sum_b = all_reduce b
    sum_c = all_reduce c
    output sum_a
    output sum_b
    output sum_c)");
  const Graph bucketed = BucketCollectives(graph, /*bucket_bytes=*/32);
  EXPECT_THAT(OpNames(bucketed), ElementsAre("neg", "exp", "all_reduce", "tanh", "all_reduce"));
  EXPECT_EQ(bucketed.nodes[2].inputs.size(), 2);
}

TEST(BucketCollectives, BucketsOfARunNeverOvertakeEachOther) {
  const Graph graph = BucketCollectives(ParseGraph(R"(
    x = input f32[4]
    early = neg x
    late = exp early
    first = all_reduce late
    second = all_reduce early)"),
                                        /*bucket_bytes=*/1);
  ASSERT_THAT(OpNames(graph), ElementsAre("neg", "exp", "all_reduce", "all_reduce"));
  EXPECT_EQ(graph.nodes[2].inputs, graph.nodes[1].outputs);
}

TEST(Fuse, ConnectedPointwiseOpsBecomeOneKernelThatStoresOnlyWhatIsUsed) {
  const Graph graph = Fuse(ParseGraph(R"(
    x = input f32[4]
    half = constant value=0.5 dtype="f32" shape=[4]
    a = mul x, half
    b = exp x
    c = add a, b
    output b
    output c)"));
  ASSERT_THAT(OpNames(graph), ElementsAre("fused"));
  EXPECT_EQ(graph.nodes[0].inputs.size(), 1);
  EXPECT_EQ(graph.nodes[0].outputs.size(), 2);
}

TEST(Fuse, NeverFusesAroundAKernelThatNeedsTheFirstHalf) {
  const Graph graph = ParseGraph(R"(
    x = input f32[4,4]
    a = exp x
    b = softmax a
    c = add a, b
    output c)");
  EXPECT_THAT(OpNames(Fuse(graph)), ElementsAre("fused", "softmax", "fused"));
}

TEST(Fuse, ABiasJoinsItsMatmulAndASquareItsSum) {
  const Graph graph = ParseGraph(R"(
    x = input f32[4,4]
    bias = input f32[4]
    product = matmul x, x
    rows = broadcast bias shape=[4,4]
    y = add product, rows
    squares = mul y, y
    total = sum squares axes=[0,1]
    output total)");
  EXPECT_THAT(OpNames(Fuse(graph)), ElementsAre("broadcast", "matmul_add", "fused_sum"));
}

}  // namespace
}  // namespace lockstep
