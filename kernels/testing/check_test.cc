#include "kernels/testing/check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <set>
#include <utility>

#include "kernels/host_device.h"
#include "kernels/reference/reference_device.h"
#include "kernels/testing/generators.h"
#include "kernels/testing/random_expr.h"

namespace lockstep::kernel_testing {
namespace {

using ::testing::HasSubstr;
using Sabotage = std::function<void(const KernelArgs&)>;

class SabotagedKernel final : public Kernel {
 public:
  SabotagedKernel(std::unique_ptr<Kernel> kernel, Sabotage sabotage)
      : kernel_(std::move(kernel)), sabotage_(std::move(sabotage)) {}

  void Enqueue(Stream& stream, const KernelArgs& args) override {
    kernel_->Enqueue(stream, args);
    sabotage_(args);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  Sabotage sabotage_;
};

class SabotagedDevice final : public HostDevice {
 public:
  explicit SabotagedDevice(Sabotage sabotage) : sabotage_(std::move(sabotage)) {}

  std::string name() const override { return "sabotaged"; }
  void ChooseLayouts(KernelSpec& /*spec*/) const override {}
  std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) override {
    return std::make_unique<SabotagedKernel>(MakeReferenceDevice()->Prepare(spec), sabotage_);
  }

 private:
  Sabotage sabotage_;
};

std::string FaultOf(const Sabotage& sabotage) {
  Dice dice(0);
  SabotagedDevice device(sabotage);
  return FindFault(std::array<Device*, 1>{&device},
                   {kernel::Softmax{}, {Floats(dice, {2, 3})}, {Rounded({2, 3})}});
}

float* FirstOutput(const KernelArgs& args) { return HostAddress<float>(args.outputs[0]); }

TEST(FindFault, PassesASoundKernel) {
  EXPECT_EQ(FaultOf([](const KernelArgs&) {}), "");
}

TEST(FindFault, NamesAWrongElement) {
  EXPECT_THAT(FaultOf([](const KernelArgs& args) { FirstOutput(args)[4] += 1e-3F; }),
              HasSubstr("output 0 at [1,1]"));
}

TEST(FindFault, NoticesStrayWrites) {
  EXPECT_THAT(FaultOf([](const KernelArgs& args) { FirstOutput(args)[6] = 0; }),
              HasSubstr("wrote outside an output"));
  EXPECT_THAT(FaultOf([](const KernelArgs& args) { *HostAddress<float>(args.scratch) = 0; }),
              HasSubstr("wrote outside its scratch"));
  EXPECT_THAT(FaultOf([](const KernelArgs& args) { *HostAddress<float>(args.inputs[0]) = 9; }),
              HasSubstr("changed input 0"));
}

TEST(FindFault, NoticesAKernelThatChangesBetweenRuns) {
  float drift = 0;
  EXPECT_THAT(FaultOf([&](const KernelArgs& args) { *FirstOutput(args) += drift += 1e-6F; }),
              HasSubstr("differs when run again"));
}

TEST(CaseTable, EveryKernelHasEmptyAndLargeCases) {
  for (size_t row = 0; row < CaseTable().size(); ++row) {
    const KernelCases& cases = CaseTable()[row];
    bool empty = false;
    bool large = false;
    for (int seed = 0; seed < cases.count && !(empty && large); ++seed) {
      Dice dice(seed);
      const Case test = cases.generate(dice);
      ASSERT_EQ(test.op.index(), row);
      const int64_t output = test.outputs[0].desc.elements();
      const int64_t input = test.inputs.empty() ? output : test.inputs[0].desc.elements();
      empty = empty || std::min(input, output) == 0;
      large = large || std::max(input, output) >= 16384;
    }
    EXPECT_TRUE(empty && large) << cases.kernel;
  }
}

TEST(RandomExpr, ReachesEveryOpAndType) {
  std::set<ExprOp> ops;
  std::set<DType> types;
  Dice dice(0);
  for (int i = 0; i < 50; ++i) {
    const Expr expr = MakeRandomExpr(dice, {DType::kF32}, 12, 1).expr;
    for (const Instruction& instruction : expr.code) {
      ops.insert(instruction.op);
      types.insert(instruction.dtype);
    }
  }
  EXPECT_EQ(ops.size(), static_cast<size_t>(ExprOp::kWhere) + 1);
  EXPECT_EQ(types.size(), static_cast<size_t>(DType::kF64) + 1);
}

}  // namespace
}  // namespace lockstep::kernel_testing
