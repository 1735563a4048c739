#include "engine/graph/text.h"
#include "engine/graph/verifier.h"
#include "engine/graph/wire.h"
#include "engine/testing/tensors.h"
#include "kernels/base/file/test_folder.h"
#include "proto/graph.pb.h"

namespace lockstep {
namespace {

using testing::HasSubstr;

constexpr std::string_view kEveryFeature = R"(x = input f32[8,16] {shard 1 bounds=[0,3,6,8] outer=2}
0.weight = input f32[16,4] {shard 0}
%2 = matmul x, 0.weight : f32[8,4] {partial} @"a \"quoted\"\nscope"
%3, %4 = split %2 axis=1 sizes=[1,3] : f32[8,1], f32[8,3]
%5 = constant value=2.0 dtype="f32" shape=[] : f32[]
%6 = constant value=-inf dtype="f64" shape=[0] : f64[0]
%7 = fused %3 expr="input.f32 0; constant.f32 0.1; mul.f32 0 1; return 2" shape=[8,1] : f32[8,1]
output y = %7
output 0.weight = 0.weight
)";

TEST(GraphForms, TextReadsBackToTheSameText) {
  EXPECT_EQ(ToString(ParseGraph(kEveryFeature)), kEveryFeature);
}

TEST(GraphForms, ProtobufReadsBackToTheSameGraph) {
  const Graph graph = ParseGraph(kEveryFeature);
  proto::Graph message;
  ASSERT_TRUE(message.ParseFromString(ToProto(graph).SerializeAsString()));
  EXPECT_EQ(ToString(FromProto(message)), kEveryFeature);
  EXPECT_TRUE(FromProto(message) == graph);
}

TEST(GraphForms, BadTextIsRefusedWithItsLine) {
  const auto error_of = [](const std::string& line) {
    return ErrorOf([&] { ParseGraph("x = input f32[2]\n" + line); });
  };
  EXPECT_THAT(error_of("y = frobnicate x"), HasSubstr("line 2 of the graph: unknown op"));
  EXPECT_THAT(error_of("y = neg z"), HasSubstr("z is not defined"));
  EXPECT_THAT(error_of("x = neg x"), HasSubstr("x is defined twice"));
  EXPECT_THAT(error_of("y = add x"), HasSubstr("add: cannot take 1 inputs"));
  EXPECT_THAT(error_of("y = reshape x"), HasSubstr("needs the attribute \"shape\""));
  EXPECT_THAT(error_of("y = cast x dtype=\"f32"), HasSubstr("not closed"));
  EXPECT_THAT(error_of("y = input f32[2"), HasSubstr("ends early"));
}

TEST(Verifier, NamesThePassAndTheFault) {
  const auto error_after = [](const std::function<void(Graph&)>& damage) {
    Graph graph = ParseGraph("x = input f32[2]\ny = neg x\nz = sum y axes=[0]\noutput z");
    damage(graph);
    return ErrorOf([&] { Verified(graph, "my pass"); }, ErrorKind::kFailed);
  };
  EXPECT_EQ(error_after([](Graph& g) { std::swap(g.nodes[0], g.nodes[1]); }),
            "invalid graph from my pass: %1 is used before it is defined");
  EXPECT_THAT(error_after([](Graph& g) { g.nodes[0].inputs = {7}; }), HasSubstr("no value %7"));
  EXPECT_THAT(error_after([](Graph& g) { g.nodes.push_back(g.nodes[0]); }),
              HasSubstr("defined twice"));
  EXPECT_THAT(error_after([](Graph& g) { g.values[1].type.shape = {3}; }), HasSubstr("a neg node"));
  EXPECT_THAT(error_after([](Graph& g) { g.outputs[0].name = "x"; }),
              HasSubstr("changes its type"));
  EXPECT_THAT(error_after([](Graph& g) { g.values[0].placement = Placement::Sharded(1); }),
              HasSubstr("placement of %0"));
}

TEST(Placement, RefusesNegativeBounds) {
  EXPECT_THAT(ErrorOf([] { Bounds::Of({0, INT64_MIN, 4}); }), HasSubstr("are negative"));
}

TEST(Placement, ASplitPassesThroughMergesAndSplitsOfDimensions) {
  const Placement heads = {Placement::Kind::kSharded, 2, 1, Bounds::Of({0, 2, 3, 4})};
  const Placement fused = {Placement::Kind::kSharded, 1, 3, Bounds::Of({0, 16, 24, 32})};
  EXPECT_EQ(heads.Reshaped({5, 3, 4, 8}, {5, 96}), fused);
  EXPECT_EQ(fused.Reshaped({5, 96}, {5, 3, 4, 8}), heads);
  EXPECT_EQ(fused.LocalShape({5, 96}, 1), (Shape{5, 24}));
  EXPECT_EQ(fused.Reshaped({5, 96}, {5, 6, 16}), std::nullopt);
}

}  // namespace
}  // namespace lockstep
