// The kernel table is proof only if it fails when a kernel is wrong.
#include "kernels/gpu/emulator/planted_faults.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/cuda/cuda_device.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/gpu/emulator/host_compiler.h"
#include "kernels/testing/table_run.h"

namespace lockstep::kernel_testing {
namespace {

using gpu::emulator::kPlantedFaults;
using gpu::emulator::PlantedFault;

std::string Contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

class PlantedFaults : public ::testing::TestWithParam<PlantedFault> {
  void TearDown() override { cuda::emulator::ReplaceOwnKernels(std::nullopt); }
};

TEST_P(PlantedFaults, FailTheKernelTable) {
  const PlantedFault& fault = GetParam();
  const std::string path = absl::StrCat("kernels/gpu/source/", fault.file);
  std::string source = Contents(path);
  ASSERT_THAT(source, ::testing::HasSubstr(std::string(fault.right)));
  source.replace(source.find(fault.right), fault.right.size(), fault.wrong);
  std::filesystem::create_directories(TestPath("kernels/gpu/source"));
  WriteTestFile(path, source);
  cuda::emulator::ReplaceOwnKernels(gpu::emulator::CompileModule(
      Contents("kernels/cuda/emulator/own_kernels.cc"), {"-I" + TestPath("")}));

  const KernelCases& row = RowOf(fault.kernel);
  EXPECT_THAT(FindFirstFault(*cuda::OpenGpu({}), CasesOf(row, DType::kF32, row.count)),
              ::testing::ContainsRegex("output 0 at .* is .*, not |cudaErrorLaunchFailure"));
}

INSTANTIATE_TEST_SUITE_P(, PlantedFaults, ::testing::ValuesIn(kPlantedFaults),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace lockstep::kernel_testing
