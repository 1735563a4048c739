#include "kernels/mps/mps_device.h"

#include <gmock/gmock.h>

#include <numeric>

#include "kernels/base/file/test_folder.h"
#include "kernels/mps/emulator/emulator.h"
#include "kernels/mps/runtime/functions.h"
#include "kernels/mps/runtime/queue.h"
#include "kernels/mps/runtime/source.h"
#include "kernels/testing/accumulator.h"

namespace lockstep::mps {
namespace {

using emulator::Count;
using kernel_testing::Accumulator;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

class MpsDevice : public ::testing::Test {
  void TearDown() override {
    for (const char* name : {"EMULATED_METAL", "EMULATED_METAL_FAILURE", "EMULATED_GPU_BYTES"})
      unsetenv(name);
    emulator::PlantFault();
  }
};

TEST_F(MpsDevice, WritesKeepTheirOrderAmongKernels) {
  // Many to a batch, and more than one piece each.
  for (const auto& [size, writes] : {std::pair{1001, 1500}, {4'300'000, 3}}) {
    const Accumulator sum(OpenGpu({}), size);
    for (int i = 1; i <= writes; ++i) {
      sum.Write(static_cast<float>(i));
      sum.Add();
    }
    EXPECT_EQ(std::ranges::count(sum.Total(), writes * (writes + 1) / 2), size);
  }
}

TEST_F(MpsDevice, TheHostReachesIdleMemoryWithNoWorkForTheGpu) {
  const int64_t before = Count().command_buffers;
  const Accumulator sum(OpenGpu({}), 100);
  sum.Write(1);
  EXPECT_THAT(sum.Total(), Each(0));
  EXPECT_EQ(Count().command_buffers, before);
}

TEST_F(MpsDevice, MovesAnyBytesBetweenAnyAddresses) {
  const std::unique_ptr<Device> device = OpenGpu({});
  const std::unique_ptr<Allocation> memory = device->Allocate(5000);
  const std::unique_ptr<HostMirror> mirror = device->Mirror(5000);
  std::vector<uint8_t> numbers(5000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::span<const std::byte> source = std::as_bytes(std::span(numbers));
  device->Write(memory->buffer(), source);
  for (const auto& [from, to, bytes] :
       {std::tuple{0, 0, 4099}, {16, 3, 33}, {5, 32, 1}, {1, 1, 0}}) {
    std::vector<std::byte> expected(5000);
    std::ranges::fill(mirror->bytes(), std::byte{0});
    std::copy_n(source.begin() + from, bytes, expected.begin() + to);
    mirror->Fetch(memory->buffer() + from, mirror->bytes().subspan(to, bytes));
    mirror->Await();
    EXPECT_TRUE(std::ranges::equal(mirror->bytes(), expected)) << bytes;
  }
}

TEST_F(MpsDevice, WritingWaitsForNothingAndAMirrorOnlyForItsOwnCopy) {
  const Accumulator sum(OpenGpu({}), 100);
  const std::unique_ptr<HostMirror> mirror = sum.device->Mirror(sizeof(float));
  const int64_t before = Count().work_done;
  sum.Write(5);
  sum.Add();
  mirror->Fetch(sum.total(), mirror->bytes());
  sum.Write(7);
  sum.Add();
  EXPECT_EQ(Count().work_done, before);
  mirror->Await();
  EXPECT_EQ(*reinterpret_cast<float*>(mirror->bytes().data()), 5);
  EXPECT_EQ(Count().work_done, before + 2);
  EXPECT_THAT(sum.Total(), Each(12));
}

TEST_F(MpsDevice, ARepeatedStepIsOneCommandBufferAndMakesNothing) {
  const Accumulator sum(OpenGpu({}), 100);
  const std::function<void()> step = sum.device->Record([&] {
    for (int i = 0; i < 100; ++i) sum.Add();
  });
  const auto train = [&] {
    for (int i = 0; i < 20; ++i) {
      sum.Write(1);
      step();
    }
  };
  train();
  const int64_t buffers = Count().buffers;
  const int64_t pipelines = Count().pipelines;
  const int64_t batches = Count().command_buffers;
  train();
  EXPECT_EQ(Count().command_buffers, batches + 20);
  EXPECT_EQ(Count().buffers, buffers);
  EXPECT_EQ(Count().pipelines, pipelines);
  EXPECT_THAT(sum.Total(), Each(4000));
}

TEST_F(MpsDevice, MemoryThatIsFreedLastsUntilItsWorkIsDoneAndIsThenFreeAgain) {
  constexpr int64_t kBytes = 20 << 20;
  setenv("EMULATED_GPU_BYTES", std::to_string(kBytes * 3 / 2).c_str(), 1);
  const std::unique_ptr<Device> device = OpenGpu({});
  const std::unique_ptr<HostMirror> mirror = device->Mirror(1);
  for (const std::byte value : {std::byte{1}, std::byte{2}}) {
    const std::unique_ptr<Allocation> memory = device->Allocate(kBytes);
    device->Write(memory->buffer(), {&value, 1});
    mirror->Fetch(memory->buffer(), mirror->bytes());
  }
  mirror->Await();
  EXPECT_EQ(mirror->bytes()[0], std::byte{2});
}

TEST_F(MpsDevice, AnAllocationOutlivesItsDevice) {
  const std::unique_ptr<Allocation> memory = OpenGpu({})->Allocate(10);
  EXPECT_NE(ContentsOf(memory->buffer()), nullptr);
}

TEST_F(MpsDevice, OutOfMemoryGivesTheFigures) {
  const std::unique_ptr<Device> device = OpenGpu({});
  const std::unique_ptr<Allocation> held = device->Allocate(3 << 20);
  EXPECT_THAT(ErrorOf([&] { device->Allocate(int64_t{100} << 30); }),
              AllOf(HasSubstr("100 GiB more is needed beside the 3.0 MiB in use"),
                    HasSubstr("at most 16.0 GiB"), HasSubstr("micro_batch")));
  EXPECT_THAT(ErrorOf([&] { device->Allocate(int64_t{13} << 30); }),
              HasSubstr("largest buffer here is 12.0 GiB"));
  EXPECT_EQ(device->memory()->peak_bytes, 3 << 20);
}

TEST_F(MpsDevice, AFailedCommandBufferIsAnErrorWithMetalsTextFromThenOn) {
  setenv("EMULATED_METAL_FAILURE", "2", 1);
  const Accumulator sum(OpenGpu({}), 100);
  const std::function<void()> step = sum.device->Record([&] { sum.Add(); });
  for (int i = 0; i < 3; ++i) step();
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(ErrorOf([&] { sum.Total(); }, ErrorKind::kFailed),
                HasSubstr("the Apple GPU failed: Caused GPU Timeout Error"));
  }
}

TEST_F(MpsDevice, ACompilersErrorNamesOurFileAndLine) {
  emulator::PlantFault("inline void Barrier()", "inline nonsense Barrier()");
  const Accumulator sum(OpenGpu({}), 100);
  EXPECT_THAT(ErrorOf([&] { sum.Add(); }, ErrorKind::kFailed),
              AllOf(HasSubstr("Metal cannot compile"),
                    ::testing::ContainsRegex("kernels/mps/source/language.h:[0-9]{2}:")));
}

TEST_F(MpsDevice, RefusesWhatIsTooLargeForMetal) {
  const std::unique_ptr<Device> device = OpenGpu({});
  const TensorDesc huge = TensorDesc::RowMajor(DType::kF32, {int64_t{1} << 35});
  EXPECT_THAT(ErrorOf([&] { device->Prepare({kernel::Copy{}, {huge}, {huge}}); }),
              HasSubstr("too large for one Metal dispatch"));
  const TensorDesc square = TensorDesc::RowMajor(DType::kF32, {1 << 15, 1 << 15});
  const TensorDesc column = TensorDesc::RowMajor(DType::kF32, {1 << 15, 1});
  const TensorDesc row = TensorDesc::RowMajor(DType::kF32, {1, 1 << 15});
  EXPECT_THAT(ErrorOf([&] { device->Prepare({kernel::Matmul{}, {column, row}, {square}}); }),
              HasSubstr("fewer than 2^30 elements"));
  const auto convolve = [&](const Shape& x, const Shape& weight, const Shape& y) {
    const auto floats = [](const Shape& shape) { return TensorDesc::RowMajor(DType::kF32, shape); };
    return ErrorOf(
        [&] { device->Prepare({kernel::Conv{}, {floats(x), floats(weight)}, {floats(y)}}); });
  };
  EXPECT_THAT(convolve({1, 1, 1, 300}, {1, 1, 1, 256}, {1, 1, 1, 45}), HasSubstr("below 256"));
  EXPECT_THAT(convolve({1, 1, 1, 1}, {65536, 1, 1, 1}, {1, 65536, 1, 1}), HasSubstr("65,536"));
  const TensorDesc one = TensorDesc::RowMajor(DType::kF32, {1});
  const KernelSpec crowded = {
      kernel::Elementwise{Expr::Identity(DType::kF32)}, std::vector(600, one), {one}};
  EXPECT_THAT(ErrorOf([&] { device->Prepare(crowded); }), HasSubstr("too many operands"));
}

TEST_F(MpsDevice, SaysWhyThereIsNone) {
  EXPECT_EQ(InspectGpus().devices.at(0).name, "mps:0");
  EXPECT_FALSE(InspectGpus().has_f64);
  setenv("EMULATED_METAL", "none", 1);
  EXPECT_THAT(InspectGpus().why_none, HasSubstr("needs an Apple GPU, and Metal finds none"));
  setenv("EMULATED_METAL", "Radeon", 1);
  EXPECT_THAT(InspectGpus().why_none, HasSubstr("M1 or later, and Metal finds \"Radeon\""));
  setenv("EMULATED_METAL", "Apple Paravirtual device", 1);
  EXPECT_EQ(InspectGpus().devices.size(), 1);
}

TEST_F(MpsDevice, ALinearLayersFactorsNeedNoCopyAndItsLayersShareAGraph) {
  const std::unique_ptr<Device> device = OpenGpu({});
  const TensorDesc x = TensorDesc::RowMajor(DType::kF32, {4, 16, 8});
  const TensorDesc weight = {DType::kF32, {4, 8, 32}, {0, 1, 8}};
  KernelSpec spec = {
      kernel::Matmul{}, {x, weight}, {TensorDesc::RowMajor(DType::kF32, {4, 16, 32})}};
  device->ChooseLayouts(spec);
  EXPECT_EQ(spec.inputs, std::vector({x, weight}));
  const int64_t before = Count().graphs;
  for (int layer = 0; layer < 2; ++layer) EXPECT_EQ(device->Prepare(spec)->scratch_bytes(), 0);
  EXPECT_EQ(Count().graphs, before + 1);
}

// Metal itself would give no error, only wrong results now and then.
TEST(Emulator, NoticesABufferThatADispatchDoesNotDeclare) {
  const std::unique_ptr<api::Gpu> gpu = api::OpenSystemGpu();
  Functions functions(*gpu);
  Queue queue(*gpu);
  const std::shared_ptr<Block> block = std::make_shared<Pool>(gpu->facts())->Take(*gpu, 2);
  const std::array words = {int64_t{1},
                            std::bit_cast<int64_t>(functions.AddressOf(block->buffer())),
                            std::bit_cast<int64_t>(functions.AddressOf(block->buffer() + 1))};
  functions.Launch(functions.Own("MoveBytes"), {}, std::as_bytes(std::span(words)), queue, {});
  EXPECT_THAT(ErrorOf([&] { queue.Synchronize(); }, ErrorKind::kFailed), HasSubstr("undeclared"));
}

TEST(MetalSource, OnlyGeneratedKernelsForbidFusedMultiplyAdds) {
  EXPECT_THAT(GeneratedSource({}), HasSubstr("#pragma METAL fp contract(off)"));
  EXPECT_THAT(WrittenSource(), Not(HasSubstr("contract(off)")));
}

}  // namespace
}  // namespace lockstep::mps
