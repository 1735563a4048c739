// The benchmark's workloads at full size, as far as they go without a GPU: every kernel is
// prepared, cuDNN itself accepts its graphs, and NVRTC compiles what is generated.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "engine/graph/wire.h"
#include "engine/passes/localize.h"
#include "engine/runtime/executable.h"
#include "engine/training/traced_model.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/cuda/cuda_device.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/runtime/compiler.h"
#include "kernels/testing/check.h"
#include "kernels/testing/table_run.h"
#include "proto/plan.pb.h"
#include "tests/cuda/workloads.h"

namespace lockstep {
namespace {

using cuda::emulator::Count;

// The first launch compiles all that has been prepared. Returns how many kernels that was.
int64_t CompilePrepared(Device& device) {
  const int64_t before = Count().cubins;
  const TensorDesc byte = TensorDesc::RowMajor(DType::kU8, {});
  const std::unique_ptr<Allocation> memory = device.Allocate(2);
  device.Prepare({kernel::Copy{}, {byte}, {byte}})
      ->Enqueue(device.stream(), {std::array{memory->buffer()}, std::array{memory->buffer() + 1}});
  return Count().cubins - before - 1;
}

class Binding : public testing::TestWithParam<std::tuple<ModelAndBatch, bool>> {
 protected:
  void SetUp() override { setenv("LOCKSTEP_CACHE", std::getenv("TEST_TMPDIR"), 1); }
  void TearDown() override { unsetenv("EMULATED_CAPABILITY"); }

  // Prepares all of the last rank's graphs, and returns the steps of training.
  StepList Bind(Device& device, int replicas) const {
    const TracedModel model(workload_.model, workload_.samples, Loss::kCrossEntropy);
    const proto::Plan plan = model.Compile({.bf16 = bf16_, .clip_norm = 1},
                                           {{replicas}, {workload_.batch}, {workload_.batch}});
    const auto bind = [&](const proto::Program& program) {
      const proto::Graph& graph = plan.graphs(program.schedules(replicas - 1).calls(0).graph());
      return Executable(Localize(FromProto(graph), replicas - 1), device).list();
    };
    bind(plan.initialize());
    bind(plan.evaluate(0));
    return bind(plan.train(0));
  }

  // cuDNN is asked once for each distinct kernel, and so must have said yes that many times.
  static int64_t DistinctDnnKernels(const StepList& list, bool bf16) {
    std::vector<std::tuple<size_t, std::vector<TensorDesc>, std::vector<TensorDesc>>> seen;
    for (const Step& step : list.steps) {
      using namespace kernel;
      const Any& op = step.spec.op;
      const std::tuple key = {op.index(), step.spec.inputs, step.spec.outputs};
      const bool is_dnn =
          IsAnyOf<Conv, ConvInputGrad, ConvWeightGrad, BatchNorm, BatchNormGrad>(op) ||
          (bf16 && IsAnyOf<Attention, AttentionGrad>(op));
      if (is_dnn && std::count(seen.begin(), seen.end(), key) == 0) seen.push_back(key);
    }
    return std::ssize(seen);
  }

  const ModelAndBatch& workload_ = std::get<0>(GetParam());
  const bool bf16_ = std::get<1>(GetParam());
};

TEST_P(Binding, CudnnHasAnEngineForEachOfItsKernelsOnAmpereAndHopper) {
  for (const char* capability : {"80", "90"}) {
    setenv("EMULATED_CAPABILITY", capability, 1);
    const int64_t accepted = Count().dnn_plans;
    const int64_t refused = Count().dnn_refusals;
    const StepList list = Bind(*cuda::OpenGpu({}), 1);
    EXPECT_EQ(Count().dnn_refusals - refused, 0) << capability;
    EXPECT_EQ(Count().dnn_plans - accepted, DistinctDnnKernels(list, bf16_)) << capability;
  }
}

TEST_P(Binding, CudnnHasAnEngineForEachOfItsKernelsWithTf32) {
  const int64_t refused = Count().dnn_refusals;
  Bind(*cuda::OpenGpu({.tf32 = true}), 1);
  EXPECT_EQ(Count().dnn_refusals - refused, 0);
}

TEST_P(Binding, NvrtcCompilesEveryGeneratedKernelForOneWorkerAndTwo) {
  const std::unique_ptr<Device> device = cuda::OpenGpu({});
  Bind(*device, 1);
  Bind(*device, 2);
  EXPECT_GT(CompilePrepared(*device), 10);
}

TEST_P(Binding, ProductsAreInTheJobsPrecisionAndNothingIsWidenedInMemory) {
  const DType floats = bf16_ ? DType::kBf16 : DType::kF32;
  for (const Step& step : Bind(*cuda::OpenGpu({}), 2).steps) {
    using namespace kernel;
    const KernelSpec& spec = step.spec;
    if (IsAnyOf<Matmul, Conv, ConvInputGrad, ConvWeightGrad, Attention, AttentionGrad>(spec.op)) {
      EXPECT_EQ(spec.inputs[0].dtype, floats) << step.scope;
      EXPECT_EQ(spec.inputs[1].dtype, floats) << step.scope;
    }
    if (step.Runs<Elementwise>()) {
      EXPECT_NE(ToString(std::get<Elementwise>(spec.op).expr), "input.bf16 0; cast.f32 0; return 1")
          << step.scope;
    }
    if (step.kind == Step::Kind::kStart) {
      EXPECT_EQ(spec.inputs[0].dtype, DType::kF32);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Binding,
                         testing::Combine(testing::ValuesIn(BenchmarkWorkloads()), testing::Bool()),
                         [](const auto& row) {
                           return std::get<0>(row.param).name +
                                  (std::get<1>(row.param) ? "_bf16" : "_f32");
                         });

TEST(Nvrtc, CompilesExpressionsOfEveryOpAndType) {
  setenv("LOCKSTEP_CACHE", TestPath("").c_str(), 1);
  const std::unique_ptr<Device> device = cuda::OpenGpu({});
  for (const kernel_testing::KernelCases& row : kernel_testing::CaseTable().first(2)) {
    for (const kernel_testing::Case& test : CasesOf(row, DType::kF32, 60))
      device->Prepare(ChooseSpec(*device, test));
  }
  EXPECT_GT(CompilePrepared(*device), 60);
}

TEST(Nvrtc, KeepsItsResultsAndFallsBackToPtxForANewerGpu) {
  setenv("LOCKSTEP_CACHE", TestPath("").c_str(), 1);
  const std::array<std::string, 1> source = {"extern \"C\" __global__ void Generated() {}"};
  const std::vector<std::string> image = cuda::CompileKernels(source, 80);
  const std::filesystem::path file = *std::filesystem::directory_iterator(TestPath("kernels"));
  const auto written = std::filesystem::last_write_time(file);
  EXPECT_EQ(cuda::CompileKernels(source, 80), image);
  EXPECT_TRUE(std::filesystem::last_write_time(file) == written);
  EXPECT_THAT(cuda::CompileKernels(source, 990)[0], testing::HasSubstr(".entry Generated"));
  EXPECT_THAT(ErrorOf([] { cuda::CompileKernels(std::array<std::string, 1>{"nonsense"}, 80); },
                      ErrorKind::kFailed),
              testing::HasSubstr("generated.cu(1): error"));
}

// The bytes of its arena, for a step of GPT-2 with that many tokens in its vocabulary.
int64_t BindGpt2(int64_t vocab, const Recipe& recipe) {
  const proto::Plan plan =
      TracedModel(Gpt2Config{vocab, 1024, 1, 12, 768}, TokenSamples(1024), Loss::kCrossEntropy)
          .Compile(recipe, {{1}, {16}});
  const std::unique_ptr<Device> device = cuda::OpenGpu({});
  int64_t bytes = 0;
  for (const auto& call : plan.train(0).schedules(0).calls()) {
    const Executable executable(Localize(FromProto(plan.graphs(call.graph())), 0), *device);
    bytes = std::max(bytes, executable.arena_bytes());
  }
  return bytes;
}

TEST(Vocabulary, OfAnySizeIsMultipliedInWholeVectorsWithNoCopyOfTheLogits) {
  for (const Recipe& recipe :
       {Recipe{}, Recipe{.bf16 = true}, Recipe{.bf16 = true, .micro_batch = 4}}) {
    const int64_t whole = Count().whole_terms;
    const int64_t ragged = Count().ragged_terms;
    const int64_t arena_bytes = BindGpt2(50257, recipe);
    EXPECT_LT(Count().ragged_terms - ragged, (Count().whole_terms - whole) / 1000);
    EXPECT_LE(arena_bytes, BindGpt2(50304, recipe));
  }
}

TEST(Epilogue, TakesEachReluAndInBf16EachGelu) {
  const auto activations = [](const ModelAndBatch& workload, bool bf16) {
    const proto::Plan plan = TracedModel(workload.model, workload.samples, Loss::kCrossEntropy)
                                 .Compile({.bf16 = bf16}, {{1}, {workload.batch}});
    const std::unique_ptr<Device> device = cuda::OpenGpu({});
    const Executable executable(
        Localize(FromProto(plan.graphs(plan.train(0).schedules(0).calls(0).graph())), 0), *device);
    return std::ranges::count_if(executable.list().steps, [](const Step& step) {
      return step.Runs<kernel::Matmul>() && std::get<kernel::Matmul>(step.spec.op).activation;
    });
  };
  const std::vector<ModelAndBatch> workloads = BenchmarkWorkloads();
  EXPECT_EQ(activations(workloads[0], false), 2);
  EXPECT_EQ(activations(workloads[0], true), 2);
  EXPECT_EQ(activations(workloads[3], false), 0);
  EXPECT_EQ(activations(workloads[3], true), 4);
}

}  // namespace
}  // namespace lockstep
