// Training steps and composed ops on an emulated Apple GPU, in this process.
#include <gmock/gmock.h>

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/tensor/trace.h"
#include "engine/testing/tensors.h"
#include "engine/training/replica.h"
#include "engine/training/traced_model.h"
#include "kernels/devices.h"
#include "kernels/mps/emulator/emulator.h"
#include "kernels/mps/mps_device.h"
#include "proto/plan.pb.h"
#include "tests/cuda/workloads.h"

namespace lockstep {
namespace {

TEST(MpsStep, IsFewCommandBuffersAndMakesNothingOnceItIsWarm) {
  constexpr int64_t kBatch = 2;
  constexpr int64_t kLength = 8;
  const proto::Plan plan =
      TracedModel(Gpt2Config{16, kLength, 2, 2, 16}, TokenSamples(kLength), Loss::kCrossEntropy)
          .Compile({.clip_norm = 1}, {{1}, {kBatch}});
  const std::unique_ptr<Device> device = mps::OpenGpu({});
  Replica replica(plan, *device);
  Batch batch = {kBatch, replica.Share(Phase::kTrain, kBatch)};
  batch.fields.assign(2, std::vector<std::byte>(kBatch * kLength * sizeof(int32_t)));
  for (const int step : {1, 2}) replica.Step(step, 0.1, batch);

  const mps::emulator::Counters& count = mps::emulator::Count();
  const auto made = [&] { return count.buffers + count.pipelines + count.graphs; };
  const int64_t made_before = made();
  const int64_t committed_before = count.command_buffers;
  const int64_t work_before = count.work_done;
  EXPECT_TRUE(replica.Step(3, 0.1, batch).applied);
  EXPECT_LE(count.command_buffers - committed_before, 5);
  EXPECT_GT(count.work_done - work_before, 100);
  EXPECT_EQ(made(), made_before);
}

// The CPU computes integers as doubles, and the GPU as integers.
TEST(MpsOps, ThoseThatDoWithoutF64GiveTheCpusResults) {
  const auto run_on = [](Device& device) {
    const DeviceScope scope(device);
    const TensorType four = {DType::kI64, {4}};
    const NamedTensors inputs = {{"a", Tensor(four, {0x1p53 - 1, -123456789012345, 7, -1})},
                                 {"b", Tensor(four, {3, 1000003, -2, 33})},
                                 {"places", Tensor(four, {3, 1, 1, 0})},
                                 {"angles", Tensor({DType::kF32, {4}}, {0, -2.5, 131071, 0x1p24})}};
    Graph graph;
    {
      Trace trace;
      const Tensor a = trace.Input("a", four);
      const Tensor b = trace.Input("b", four);
      const Tensor places = trace.Input("places", four);
      const Tensor angles = trace.Input("angles", {DType::kF32, {4}});
      trace.Output("waves", Concat({Sin(angles), Cos(angles)}, 0));
      trace.Output("integers", Concat({FloorDivide(a, b), Remainder(a, b), IntegerPow(places, b),
                                       Index(a, {places}), IndexPut(b, {places}, a),
                                       IndexAdd(-places, {places}, a)},
                                      0));
      graph = trace.Finish();
    }
    return RunGraph(graph, inputs);
  };
  const NamedValues expected = run_on(*OpenDevice("cpu"));
  const NamedValues actual = run_on(*mps::OpenGpu({}));
  EXPECT_EQ(actual.at("integers"), expected.at("integers"));
  EXPECT_EQ(actual.at("waves"), expected.at("waves"));
}

}  // namespace
}  // namespace lockstep
