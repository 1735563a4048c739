#include <gtest/gtest.h>

#include "kernels/cuda/cuda_device.h"
#include "kernels/testing/table_run.h"

namespace lockstep::kernel_testing {
namespace {

class EmulatedKernel : public ::testing::TestWithParam<size_t> {
 protected:
  const KernelCases& row_ = CaseTable()[GetParam()];
  std::unique_ptr<Device> device_ = cuda::OpenGpu({});
};

TEST_P(EmulatedKernel, MatchesTheReference) {
  EXPECT_EQ(FindFirstFault(*device_, CasesOf(row_, DType::kF32, row_.count)), "");
}

TEST_P(EmulatedKernel, MatchesTheReferenceInBf16) {
  EXPECT_EQ(FindFirstFault(*device_, CasesOf(row_, DType::kBf16, row_.count / 2)), "");
}

INSTANTIATE_TEST_SUITE_P(, EmulatedKernel, ::testing::Range<size_t>(0, CaseTable().size()),
                         [](const auto& row) {
                           return std::string(CaseTable()[row.param].kernel);
                         });

TEST(EmulatedEpilogue, MatchesTheReference) {
  EXPECT_EQ(FindFirstFault(*cuda::OpenGpu({}), ActivatedMatmulCases(100)), "");
}

TEST(EmulatedLogits, ProductsInPiecesMatchTheReference) {
  const std::unique_ptr<Device> device = cuda::OpenGpu({});
  EXPECT_EQ(FindFirstFault(*device, LogitsMatmulCases(*device, 60)), "");
}

}  // namespace
}  // namespace lockstep::kernel_testing
