// What the table of cases cannot show: accuracy over the whole range of floats, results that are
// equal to the bit, and the instruction sets that this processor would not pick.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/base/philox.h"
#include "kernels/cpu/highway_targets.h"
#include "kernels/devices.h"
#include "kernels/testing/check.h"
#include "kernels/testing/generators.h"
// Only after highway_targets.h:
#include "hwy/targets.h"

namespace lockstep::kernel_testing {
namespace {

using ::testing::ElementsAre;

// In exactly these layouts.
std::vector<HostTensor> RunOnCpu(const kernel::Any& op, std::vector<HostTensor> inputs,
                                 const std::vector<TensorDesc>& outputs, int threads = 1) {
  KernelSpec spec = {op, {}, outputs};
  std::vector<HostTensor> results(outputs.begin(), outputs.end());
  std::vector<Buffer> from(inputs.size());
  std::vector<Buffer> to(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    spec.inputs.push_back(inputs[i].desc);
    from[i] = {inputs[i].bytes.data()};
  }
  for (size_t i = 0; i < outputs.size(); ++i) to[i] = {results[i].bytes.data()};
  const std::unique_ptr<Device> device = OpenDevice("cpu", {.threads = threads});
  const std::unique_ptr<Kernel> kernel = device->Prepare(spec);
  const std::unique_ptr<Allocation> scratch = device->Allocate(kernel->scratch_bytes());
  kernel->Enqueue(device->stream(), {from, to, scratch->buffer()});
  return results;
}

HostTensor Vector(const std::vector<float>& values) {
  return {TensorDesc::RowMajor(DType::kF32, {std::ssize(values)}),
          [&, next = size_t{0}]() mutable { return values[next++]; }};
}

HostTensor Compute(const std::string& text, const std::vector<HostTensor>& inputs) {
  return RunOnCpu(kernel::Elementwise{ParseExpr(text)}, inputs,
                  {TensorDesc::RowMajor(DType::kF32, inputs[0].desc.shape)})[0];
}

double At(const HostTensor& tensor, size_t index) {
  return LoadElement(tensor.desc.dtype, tensor.bytes.data(), static_cast<int64_t>(index));
}

std::string Unary(ExprOp op) {
  return "input.f32 0; " + std::string(NameOf(op)) + ".f32 0; return 1";
}

class InstructionSet : public ::testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(, InstructionSet, ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) {
                           return std::string(hwy::TargetName(target.param));
                         });

// An error may be `ulps` of the result's size, plus `absolute`.
struct Accuracy {
  ExprOp op;
  double ulps;
  double absolute;
};

constexpr auto kAccuracies = std::to_array<Accuracy>({
    {ExprOp::kExp, 2, FLT_MIN * 1.001},
    {ExprOp::kLog, 2, 0},
    {ExprOp::kLog1p, 3, 0},
    {ExprOp::kTanh, 3, FLT_MIN},
    {ExprOp::kSigmoid, 3, FLT_MIN},
    // Their left tails magnify the rounding of x², and their slopes cross zero.
    {ExprOp::kGelu, 4, 3e-8},
    {ExprOp::kGeluTanh, 4, 3e-8},
    {ExprOp::kGeluSlope, 4, 1e-7},
    {ExprOp::kGeluTanhSlope, 4, 1e-7},
});

// Every binade, the range where the functions bend, and the edges.
std::vector<float> FloatsOfEveryKind() {
  std::vector<float> values = {0,       -0.0F,    1,      -1,     INFINITY, -INFINITY,
                               FLT_MAX, -FLT_MAX, 88.72F, 88.73F, -87.33F,  -87.34F};
  for (uint64_t bits = 1; bits <= UINT32_MAX; bits += 200'003) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -12'000; i <= 12'000; ++i) values.push_back(static_cast<float>(i) / 1000);
  return values;
}

TEST_P(InstructionSet, FunctionsAreAccurateForAnyFloat) {
  const std::vector<float> values = FloatsOfEveryKind();
  const HostTensor x = Vector(values);
  for (const auto& [op, ulps, absolute] : kAccuracies) {
    const HostTensor y = Compute(Unary(op), {x});
    int faults = 0;
    for (size_t i = 0; i < values.size() && faults < 3; ++i) {
      const double exact = Evaluate(op, values[i], 0, 0);
      const double got = At(y, i);
      if (got == static_cast<float>(exact) || (std::isnan(got) && std::isnan(exact))) continue;
      if (std::isfinite(exact) &&
          std::abs(got - exact) <= ulps * FLT_EPSILON * std::abs(exact) + absolute) {
        continue;
      }
      ADD_FAILURE() << NameOf(op) << "(" << values[i] << ") is " << exact << ", off by "
                    << got - exact;
      ++faults;
    }
  }
}

TEST_P(InstructionSet, AResultIsTheSameInAnyLaneAndForAScalar) {
  Dice dice(1);
  const HostTensor x = Values(dice, TensorDesc::RowMajor(DType::kF32, {77}));
  for (const Accuracy& function : kAccuracies) {
    const HostTensor y = Compute(Unary(function.op), {x});
    for (size_t i = 0; i < 77; ++i) {
      const HostTensor alone =
          Compute(Unary(function.op), {Vector({static_cast<float>(At(x, i))})});
      EXPECT_THAT(At(alone, 0), ::testing::NanSensitiveDoubleEq(At(y, i))) << NameOf(function.op);
    }
  }
}

TEST_P(InstructionSet, FusingChangesNoBit) {
  Dice dice(2);
  const HostTensor x = Values(dice, TensorDesc::RowMajor(DType::kF32, {1500}));
  const HostTensor counts = Values(dice, TensorDesc::RowMajor(DType::kI64, {1500}));
  const HostTensor power = Compute(Unary(ExprOp::kExp), {x});
  const HostTensor product = Compute("input.f32 0; input.f32 1; mul.f32 0 1; return 2", {power, x});
  const HostTensor sum =
      Compute("input.f32 0; input.i64 1; cast.f32 1; add.f32 0 2; return 3", {product, counts});
  const HostTensor fused =
      Compute("input.f32 0; exp.f32 0; mul.f32 1 0; input.i64 1; cast.f32 3; add.f32 2 4; return 5",
              {x, counts});
  EXPECT_TRUE(fused.bytes == sum.bytes);
}

TEST_P(InstructionSet, TwoStepsRunAsOneChangeNoBit) {
  Dice dice(4);
  const TensorDesc layout = TensorDesc::RowMajor(DType::kF32, {99});
  const HostTensor a = Compute(Unary(ExprOp::kAbs), {Values(dice, layout)});
  const HostTensor b = Values(dice, layout);
  const char* inputs = "input.f32 0; input.f32 1; ";
  for (const char* first : {"add.f32 0 1; ", "sub.f32 0 1; ", "mul.f32 0 1; ", "sqrt.f32 0; ",
                            "gelu_slope.f32 1; ", "gelu_tanh_slope.f32 1; "}) {
    for (const char* second : {"add.f32 1 2", "mul.f32 2 0", "sub.f32 2 1", "sub.f32 1 2",
                               "div.f32 2 1", "div.f32 1 2"}) {
      const HostTensor link = Compute(absl::StrCat(inputs, first, "return 2"), {a, b});
      EXPECT_TRUE(
          Compute(absl::StrCat(inputs, first, second, "; return 3"), {a, b}).bytes ==
          Compute(absl::StrCat(inputs, "input.f32 2; ", second, "; return 3"), {a, b, link}).bytes)
          << first << second;
    }
  }
}

TEST_P(InstructionSet, RandomCarriesIntoTheHighHalfOfItsCounter) {
  constexpr int64_t kFirst = (int64_t{4} << 32) - 21;
  const HostTensor key(TensorDesc::RowMajor(DType::kI64, {3}), [] { return 0; });
  const HostTensor y = RunOnCpu(kernel::Random{.stream = 7, .offset = kFirst, .strides = {1}},
                                {key}, {TensorDesc::RowMajor(DType::kF32, {100})})[0];
  for (size_t i = 0; i < 100; ++i) {
    EXPECT_EQ(At(y, i), UnitFloat(Philox(0, (kFirst + i) / 4, 0, 7)[(kFirst + i) % 4])) << i;
  }
}

TEST_P(InstructionSet, KernelsMatchTheReference) {
  const std::unique_ptr<Device> device = OpenDevice("cpu", {.threads = 1});
  for (const KernelCases& cases : CaseTable()) {
    for (int seed = 0; seed < 15; ++seed) {
      Dice dice(seed);
      EXPECT_EQ(FindFault(std::array{device.get()}, cases.generate(dice)), "")
          << cases.kernel << ", seed " << seed;
    }
  }
}

TEST(Reduce, GivesTheSameBitsOnAnyNumberOfThreads) {
  // Doubles of very different sizes show any change in the order of a sum.
  Dice dice(3);
  const HostTensor x(TensorDesc::RowMajor(DType::kF64, {30, 70, 50}),
                     [&] { return std::exp(dice.Uniform(-9, 9)); });
  const kernel::Reduce sum = {.expr = Expr::Identity(DType::kF64)};
  for (const Shape& kept : std::vector<Shape>{{1, 1, 1}, {1, 1, 50}, {1, 70, 1}, {30, 1, 1}}) {
    const TensorDesc y = TensorDesc::RowMajor(DType::kF64, kept);
    for (int threads : {2, 5}) {
      EXPECT_TRUE(RunOnCpu(sum, {x}, {y}, threads)[0].bytes == RunOnCpu(sum, {x}, {y})[0].bytes)
          << ToString(kept) << " on " << threads;
    }
  }
}

TEST(Reduce, ALongSumLosesNoDigits) {
  constexpr int64_t kCount = 30'000'000;
  HostTensor tenths = Vector({0.1F});
  tenths.desc = tenths.desc.BroadcastTo({kCount});
  const HostTensor sum = RunOnCpu(kernel::Reduce{.expr = Expr::Identity(DType::kF32)}, {tenths},
                                  {TensorDesc::RowMajor(DType::kF32, {1})})[0];
  EXPECT_EQ(At(sum, 0), static_cast<float>(double{0.1F} * kCount));
}

TEST(Elementwise, ASelectedInputSurvivesAnOutputThatOverwritesIt) {
  // (a, b) becomes (a + b, a) where the gate holds, and (b, b + b) elsewhere.
  const kernel::Elementwise op = {ParseExpr(
      "input.f32 0; input.f32 1; input.bool 2; add.f32 0 1; add.f32 1 1; where.f32 2 3 1; "
      "where.f32 2 0 4; return 5 6")};
  const TensorDesc pair = TensorDesc::RowMajor(DType::kF32, {2});
  const std::unique_ptr<Device> device = OpenDevice("cpu", {.threads = 1});
  const std::unique_ptr<Kernel> kernel =
      device->Prepare({op, {pair, pair, {DType::kBool, {2}, {0}}}, {pair, pair}});
  const std::unique_ptr<Allocation> scratch = device->Allocate(kernel->scratch_bytes());
  const auto run = [&](bool gate) {
    std::array<float, 4> state = {1, 2, 10, 20};
    const std::array buffers = {Buffer{state.data()}, Buffer{&state[2]}, Buffer{&gate}};
    kernel->Enqueue(device->stream(), {buffers, std::span(buffers).first(2), scratch->buffer()});
    return state;
  };
  EXPECT_THAT(run(true), ElementsAre(11, 22, 1, 2));
  EXPECT_THAT(run(false), ElementsAre(10, 20, 20, 40));
}

TEST(ChooseLayouts, ElementwiseFollowsItsLargestInput) {
  const TensorDesc images = TensorDesc::ChannelsLast(DType::kF32, {2, 3, 4, 5});
  const TensorDesc bias = TensorDesc::RowMajor(DType::kF32, {3, 1, 1}).BroadcastTo(images.shape);
  KernelSpec spec = {
      kernel::Elementwise{ParseExpr("input.f32 0; input.f32 1; add.f32 0 1; return 2")},
      {bias, images},
      {TensorDesc::RowMajor(DType::kF32, images.shape)}};
  OpenDevice("cpu")->ChooseLayouts(spec);
  EXPECT_EQ(spec.outputs[0], images);
}

TEST(ChooseLayouts, AttentionSplitsAndMergesHeadsWithoutACopy) {
  const TensorDesc part_of_qkv = {DType::kF32, {2, 4, 10, 8}, {960, 8, 96, 1}};
  KernelSpec spec = {kernel::Attention{},
                     {part_of_qkv, part_of_qkv, part_of_qkv},
                     {TensorDesc::RowMajor(DType::kF32, part_of_qkv.shape),
                      TensorDesc::RowMajor(DType::kF32, {2, 4, 10})}};
  OpenDevice("cpu")->ChooseLayouts(spec);
  EXPECT_THAT(spec.inputs, ::testing::Each(part_of_qkv));
  EXPECT_THAT(spec.outputs[0].strides, ElementsAre(320, 8, 32, 1));
}

}  // namespace
}  // namespace lockstep::kernel_testing
