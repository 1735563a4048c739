// The Metal source itself, written and generated, against the kernel table.
#include <gmock/gmock.h>

#include "kernels/base/file/test_folder.h"
#include "kernels/gpu/codegen/generate.h"
#include "kernels/gpu/emulator/planted_faults.h"
#include "kernels/mps/emulator/emulator.h"
#include "kernels/mps/mps_device.h"
#include "kernels/testing/check.h"
#include "kernels/testing/table_run.h"

namespace lockstep::kernel_testing {
namespace {

using gpu::emulator::PlantedFault;

class MetalKernel : public ::testing::TestWithParam<size_t> {
 protected:
  const KernelCases& row_ = CaseTable()[GetParam()];
  std::unique_ptr<Device> device_ = mps::OpenGpu({});
};

TEST_P(MetalKernel, MatchesTheReference) {
  const std::vector<Case> cases = WithoutF64(CasesOf(row_, DType::kF32, row_.count));
  EXPECT_GT(std::ssize(cases), row_.count / 2);
  EXPECT_EQ(FindFirstFault(*device_, cases), "");
}

TEST_P(MetalKernel, MatchesTheReferenceInBf16) {
  EXPECT_EQ(FindFirstFault(*device_, WithoutF64(CasesOf(row_, DType::kBf16, row_.count / 2))), "");
}

INSTANTIATE_TEST_SUITE_P(, MetalKernel, ::testing::Range<size_t>(0, CaseTable().size()),
                         [](const auto& row) {
                           return std::string(CaseTable()[row.param].kernel);
                         });

TEST(MetalEpilogue, MatchesTheReference) {
  EXPECT_EQ(FindFirstFault(*mps::OpenGpu({}), ActivatedMatmulCases(100)), "");
}

TEST(MetalTypes, EveryCaseThatTheTableLeavesOutIsRefusedByName) {
  const std::unique_ptr<Device> device = mps::OpenGpu({});
  for (const char* name : {"Elementwise", "Reduce", "ArgMax", "Copy", "Gather"}) {
    std::vector<Case> cases = CasesOf(RowOf(name), DType::kF32, RowOf(name).count);
    std::erase_if(cases, std::not_fn(NeedsF64));
    EXPECT_FALSE(cases.empty()) << name;
    for (const Case& test : cases) {
      EXPECT_THAT(ErrorOf([&] { device->Prepare(ChooseSpec(*device, test)); }),
                  ::testing::HasSubstr("on f64, a type that Metal lacks"));
    }
  }
}

// The table's integers are small, and it never divides them.
TEST(MetalTypes, IntegersAreExactPastWhatAFloatHoldsAndSaturate) {
  const std::vector<double> edges = {0,          1,       -1,         2,          -3,     7,
                                     0x1p24 + 1, -0x1p31, 0x1p31 - 1, 0x1p40 + 3, 0x1p63, -0x1p63};
  std::vector<Case> cases;
  using enum ExprOp;
  for (const DType dtype : {DType::kI32, DType::kI64}) {
    for (const ExprOp op : {kNeg, kAbs, kAdd, kSub, kMul, kDiv, kPow, kMax, kLess, kEqual}) {
      // The reference is a double, which cannot say what these make of the last two.
      const int64_t count = std::ssize(edges) - (op == kDiv || op == kPow ? 2 : 0);
      size_t next = 0;
      HostTensor a(TensorDesc::RowMajor(dtype, {count}), [&] { return edges[next++]; });
      HostTensor b = a;
      a.desc = {dtype, {count, count}, {1, 0}};
      b.desc = {dtype, {count, count}, {0, 1}};
      Expr expr;
      expr.results = {expr.Add(op, dtype, {expr.Input(0, dtype), expr.Input(1, dtype)})};
      cases.push_back(
          {kernel::Elementwise{expr}, {a, b}, {{TensorDesc::RowMajor(dtype, {count, count})}}});
    }
  }
  EXPECT_EQ(FindFirstFault(*mps::OpenGpu({}), cases), "");
}

// Whole numbers sum exactly in any order.
HostTensor SmallIntegers(Dice& dice, const TensorDesc& layout) {
  return {layout, [&] { return static_cast<double>(dice.Between(-3, 3)); }};
}

TEST(MetalFaultsAvoided, AProductTooDeepForMpsGraphIsOurOwnKernels) {
  constexpr int64_t kDepth = 32767;
  Dice dice(1);
  const auto product = [&](const TensorDesc& a, const TensorDesc& b) {
    return Case{kernel::Matmul{},
                {SmallIntegers(dice, a), SmallIntegers(dice, b)},
                {{TensorDesc::RowMajor(DType::kF32, {a.shape[0], a.shape[1], b.shape[2]})}}};
  };
  const int64_t graphs = mps::emulator::Count().graphs;
  EXPECT_EQ(
      FindFirstFault(*mps::OpenGpu({}), {product({DType::kF32, {2, 65, kDepth}, {0, 1, 65}},
                                                 TensorDesc::RowMajor(DType::kF32, {2, kDepth, 2})),
                                         product(TensorDesc::RowMajor(DType::kF32, {1, 2, kDepth}),
                                                 {DType::kF32, {1, kDepth, 66}, {0, 1, kDepth}})}),
      "");
  EXPECT_EQ(mps::emulator::Count().graphs, graphs);
}

TEST(MetalFaultsAvoided, ARemainderOfAQuotientBy65536IsHiddenFromTheCompiler) {
  Dice dice(1);
  const Shape shape = {2, 3, 4 << 16};
  const TensorDesc from = {DType::kF32, shape, {4 << 16, 0, 1}};
  const TensorDesc to = TensorDesc::RowMajor(DType::kF32, shape);
  EXPECT_THAT(gpu::GenerateCopy({kernel::Copy{}, {from}, {to}}).source,
              ::testing::HasSubstr("Opaque(item / Index(65536)) % Index(3)"));
  EXPECT_EQ(
      FindFirstFault(*mps::OpenGpu({}), {{kernel::Copy{}, {SmallIntegers(dice, from)}, {{to}}}}),
      "");
}

// In what only Metal has, and in generated source. Each stays in its buffers, for the sanitizers.
constexpr auto kMetalFaults = std::to_array<PlantedFault>({
    {"AverageOfTheWrongWindow", "PoolGrad", "", "WindowsOver(args.pool, pixel)", "{0, 0, 1, 1}"},
    {"HalfAShuffle", "ArgMax", "", "high << 32 | low", "low"},
    {"GeneratedThreadsOverlap", "Copy", "", "* kBlockThreads + self.index;\n  if (item",
     "* kWarpThreads + self.index;\n  if (item"},
    {"GeneratedSumsStartAtOne", "Reduce", "", "] = 0;\n  }", "] = 1;\n  }"},
});

class PlantedMetalFaults : public ::testing::TestWithParam<PlantedFault> {
  void TearDown() override { mps::emulator::PlantFault(); }
};

TEST_P(PlantedMetalFaults, FailTheKernelTable) {
  const PlantedFault& fault = GetParam();
  mps::emulator::PlantFault(fault.right, fault.wrong);
  const KernelCases& row = RowOf(fault.kernel);
  EXPECT_THAT(FindFirstFault(*mps::OpenGpu({}), WithoutF64(CasesOf(row, DType::kF32, 60))),
              ::testing::ContainsRegex("output 0 at .* is .*, not |only some of its threads"));
}

INSTANTIATE_TEST_SUITE_P(Shared, PlantedMetalFaults,
                         ::testing::ValuesIn(gpu::emulator::kPlantedFaults),
                         [](const auto& row) { return row.param.name; });
INSTANTIATE_TEST_SUITE_P(Own, PlantedMetalFaults, ::testing::ValuesIn(kMetalFaults),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace lockstep::kernel_testing
