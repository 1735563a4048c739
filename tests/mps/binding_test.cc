// The benchmark's workloads at full size, as far as they go without a Mac: every kernel is
// prepared, and the host's compiler accepts the Metal source that is generated.
#include <gmock/gmock.h>

#include <array>

#include "engine/graph/text.h"
#include "engine/graph/wire.h"
#include "engine/passes/fuse.h"
#include "engine/passes/localize.h"
#include "engine/runtime/executable.h"
#include "engine/training/traced_model.h"
#include "kernels/mps/emulator/emulator.h"
#include "kernels/mps/mps_device.h"
#include "proto/plan.pb.h"
#include "tests/cuda/workloads.h"

namespace lockstep {
namespace {

proto::Plan CompileWorkload(const ModelAndBatch& workload, const Recipe& recipe, int replicas) {
  return TracedModel(workload.model, workload.samples, Loss::kCrossEntropy)
      .Compile(recipe, {{replicas}, {workload.batch}, {workload.batch}});
}

// The first launch of a generated kernel compiles all that have been prepared. Returns how many.
int64_t CompilePrepared(Device& device) {
  const TensorDesc byte = TensorDesc::RowMajor(DType::kU8, {});
  const std::unique_ptr<Allocation> memory = device.Allocate(2);
  const auto kernel =
      device.Prepare({kernel::Elementwise{Expr::Identity(DType::kU8)}, {byte}, {byte}});
  const int64_t before = mps::emulator::Count().pipelines;
  kernel->Enqueue(device.stream(),
                  {std::array{memory->buffer()}, std::array{memory->buffer() + 1}});
  device.stream().Synchronize();
  return mps::emulator::Count().pipelines - before - 1;
}

class Binding : public testing::TestWithParam<ModelAndBatch> {};

TEST_P(Binding, EveryNodeHasAKernelThatCompilesInBothPrecisionsForOneWorkerAndTwo) {
  const std::unique_ptr<Device> device = mps::OpenGpu({});
  for (const bool bf16 : {false, true}) {
    for (const int replicas : {1, 2}) {
      const proto::Plan plan =
          CompileWorkload(GetParam(), {.bf16 = bf16, .clip_norm = 1}, replicas);
      for (const proto::Graph& graph : plan.graphs())
        const Executable bound(Localize(FromProto(graph), replicas - 1), *device);
    }
  }
  EXPECT_GT(CompilePrepared(*device), 20);
}

INSTANTIATE_TEST_SUITE_P(, Binding, testing::ValuesIn(BenchmarkWorkloads()),
                         [](const auto& row) { return row.param.name; });

TEST(BuiltInModels, HaveNoF64InAnyProgram) {
  using namespace layer;
  const SequentialConfig layers = {{Conv2d{4, {3, 3}}, BatchNorm{}, Silu{},
                                    MaxPool{{{2, 2}, {2, 2}}}, AvgPool{{{2, 2}, {1, 1}}}, Flatten{},
                                    LayerNorm{}, Gelu{}, Dropout{}, Tanh{}, Sigmoid{}, Linear{3}}};
  for (const ModelAndBatch& workload :
       {ModelAndBatch{"sequential", layers, ImageSamples({1, 8, 8}), 4},
        {"resnet", ResNetConfig{18, 10}, ImageSamples({3, 64, 64}), 4},
        {"gpt2", Gpt2Config{16, 8, 1, 2, 8, 0.1}, TokenSamples(8), 4},
        {"llama", LlamaConfig{16, 8, 1, 2, 8, 1, 8}, TokenSamples(8), 4}}) {
    for (const Recipe& recipe :
         {Recipe{.bf16 = true, .optimizer = AdamWConfig{}, .clip_norm = 1},
          Recipe{.optimizer = SgdConfig{.momentum = 0.9}, .micro_batch = 2}}) {
      const proto::Plan plan = CompileWorkload(workload, recipe, 2);
      for (const proto::Graph& graph : plan.graphs()) {
        EXPECT_EQ(ToString(Fuse(Localize(FromProto(graph), 0))).find("f64"), std::string::npos)
            << workload.name;
      }
    }
  }
}

}  // namespace
}  // namespace lockstep
