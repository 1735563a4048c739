// The kernel table is proof only if it fails when a kernel is wrong.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/cuda/cuda_device.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/testing/table_run.h"

namespace lockstep::kernel_testing {
namespace {

struct PlantedFault {
  const char* name;
  const char* kernel;  // The row of the table that must notice.
  const char* file;
  std::string_view right;
  std::string_view wrong;
};

// There is an entry for each barrier in our source.
constexpr auto kFaults = std::to_array<PlantedFault>({
    {"RowsOverlap", "Softmax", "operands.cuh", "row * rows.pitch + column;",
     "row * (rows.pitch / 2) + column;"},
    {"WindowStartsLate", "Pool", "max_pool.cuh", "at.column = max(left, 0);",
     "at.column = max(left, 0) + 1;"},
    {"NoBarrierBeforeAFold", "LayerNorm", "fold.cuh", "= value;\n  __syncthreads();", "= value;"},
    {"NoBarrierAfterAFold", "LayerNorm", "fold.cuh", "__syncthreads();\n  return value;",
     "return value;"},
    {"NoBarrierBeforeAProduct", "Attention", "tiles.cuh", "{\n  __syncthreads();", "{"},
    {"NoBarrierAfterAProduct", "Attention", "tiles.cuh", "__syncthreads();\n}", "}"},
    {"NoBarrierBeforeSorting", "ScatterAdd", "embedding.cuh", "__syncthreads();", ""},
    {"OnlySomeShuffle", "Softmax", "softmax.cuh", "const Team team(args.teams);",
     "const Team team(args.teams); if (!team.has_row) return;"},
});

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
  const std::string path = absl::StrCat("kernels/cuda/source/", fault.file);
  std::string source = Contents(path);
  ASSERT_THAT(source, ::testing::HasSubstr(std::string(fault.right)));
  source.replace(source.find(fault.right), fault.right.size(), fault.wrong);
  std::filesystem::create_directories(TestPath("kernels/cuda/source"));
  WriteTestFile(path, source);
  cuda::emulator::ReplaceOwnKernels(cuda::emulator::CompileModule(
      Contents("kernels/cuda/emulator/own_kernels.cc"), TestPath("")));

  const std::span<const KernelCases> table = CaseTable();
  const KernelCases& row = *std::find_if(table.begin(), table.end(), [&](const KernelCases& other) {
    return other.kernel == fault.kernel;
  });
  EXPECT_THAT(FindFirstFault(*cuda::OpenGpu({}), CasesOf(row, DType::kF32, row.count)),
              ::testing::ContainsRegex("output 0 at .* is .*, not |cudaErrorLaunchFailure"));
}

INSTANTIATE_TEST_SUITE_P(, PlantedFaults, ::testing::ValuesIn(kFaults),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace lockstep::kernel_testing
