#include "engine/tensor/tensor.h"

#include "engine/autograd/gradients.h"
#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "engine/tensor/kernel_cache.h"
#include "engine/tensor/trace.h"
#include "engine/testing/tensors.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class TensorTest : public testing::Test {
  TestDevice device_;
};

Tensor Vector(const std::vector<double>& values) {
  return {{DType::kF64, {std::ssize(values)}}, values};
}

TEST_F(TensorTest, AWriteShowsThroughEveryView) {
  const Tensor x = Reshape(Vector({1, 2, 3, 4}), {2, 2});
  Slice(Transpose(x), 0, 1, 2).Assign(Full({DType::kF64, {1, 2}}, 9));
  EXPECT_THAT(x.ToVector(), ElementsAre(1, 9, 3, 9));
  x.Assign(Transpose(x));
  EXPECT_THAT(x.ToVector(), ElementsAre(1, 3, 9, 9));
  EXPECT_THAT(ErrorOf([&] { BroadcastTo(Vector({1, 2}), {2, 2}).Assign(x); }),
              HasSubstr("share memory"));
}

TEST_F(TensorTest, TheTapeFollowsDataDependentControlFlow) {
  const Tensor x = Vector({3}).RequireGrad();
  Tensor y = x;
  while (y.item() < 50) y = y * x;
  EXPECT_EQ(Gradients(y, {x})[0].item(), 4 * 27);
}

TEST_F(TensorTest, NoGradientFlowsThroughNoGradOrStopGradient) {
  const Tensor x = Vector({3}).RequireGrad();
  const Tensor unused = Vector({1}).RequireGrad();
  const Tensor off_tape = [&] {
    const NoGrad no_grad;
    return x * x;
  }();
  const Tensors gradients = Gradients(x * off_tape + x * StopGradient(x), {x, unused});
  EXPECT_EQ(gradients[0].item(), 9 + 3);
  EXPECT_FALSE(gradients[1].defined());
}

TEST_F(TensorTest, AWriteAfterUseIsCaughtWhenTheGradientIsTaken) {
  const Tensor x = Vector({3}).RequireGrad();
  const Tensor factor = Vector({2});
  const Tensor y = x * factor;
  factor.Assign(Vector({5}));
  EXPECT_THAT(ErrorOf([&] { Gradients(y, {x}); }), HasSubstr("mul was written in place"));
  EXPECT_THAT(ErrorOf([&] { x.Assign(factor); }), HasSubstr("NoGrad"));
}

TEST_F(TensorTest, AWriteIsHarmlessIfNoGradientReadsWhatItReplaced) {
  const Tensor x = Vector({3}).RequireGrad();
  const Tensor term = Vector({2});
  const Tensor y = x * x + term;
  term.Assign(Vector({5}));
  EXPECT_EQ(Gradients(y, {x})[0].item(), 6);
}

TEST_F(TensorTest, ARecordedGradientCanBeDifferentiatedUntilItsTapeIsReleased) {
  const Tensor x = Vector({3}).RequireGrad();
  const Tensors one = {Vector({1})};
  const Tensors slope = Gradients({x * x * x}, one, {x}, {.record = true});
  EXPECT_EQ(Gradients(slope, one, {x}, {.release = true})[0].item(), 18);
  EXPECT_THAT(ErrorOf([&] { Gradients(slope, one, {x}, {}); }), HasSubstr("was freed"));
}

TEST_F(TensorTest, ACachedKernelServesOnlyItsOwnStridesAndAttributes) {
  const eager::KernelCache cache(DeviceScope::Current());
  const Tensor x = Reshape(Vector({1, 2, 3, 4}), {2, 2});
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_THAT(Sum(x, {0}).ToVector(), ElementsAre(4, 6));
    EXPECT_THAT(Sum(x, {1}).ToVector(), ElementsAre(3, 7));
    EXPECT_THAT(Sum(Transpose(x), {1}).ToVector(), ElementsAre(4, 6));
  }
}

TEST_F(TensorTest, AVeryLongTapeIsWalkedAndFreedWithoutRecursion) {
  const Tensor x = Vector({1}).RequireGrad();
  Tensor y = x;
  for (int i = 0; i < 100001; ++i) y = -y;
  EXPECT_EQ(Gradients(y, {x})[0].item(), -1);
}

TEST_F(TensorTest, ATracedWriteRebindsTheValue) {
  const Graph graph = [] {
    Trace trace;
    const Tensor x = trace.Input("x", {DType::kF64, {1}});
    const Tensor before = x + 1;
    x.Assign(x * 10);
    trace.Output("y", before + x);
    return trace.Finish();
  }();
  EXPECT_THAT(RunGraph(graph, {{"x", Vector({2})}}).at("y"), ElementsAre(23));
}

TEST_F(TensorTest, GraphsEmbedNoDataAndTracedValuesHaveNone) {
  const Tensor data = Vector({1});
  Trace trace;
  const Tensor x = trace.Input("x", data.type());
  EXPECT_THAT(ErrorOf([&] { x + data; }), HasSubstr("embed no data"));
  EXPECT_THAT(ErrorOf([&] { x.item(); }), HasSubstr("has no data"));
}

}  // namespace
}  // namespace lockstep
