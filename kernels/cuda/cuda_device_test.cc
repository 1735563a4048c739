#include "kernels/cuda/cuda_device.h"

#include <gmock/gmock.h>

#include <array>

#include "kernels/base/file/test_folder.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/gpu/codegen/generate.h"
#include "kernels/testing/accumulator.h"
#include "kernels/testing/check.h"
#include "kernels/testing/table_run.h"

namespace lockstep::cuda {
namespace {

using emulator::Count;
using kernel_testing::Accumulator;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(CudaDevice, AGpuIsAnotherUnderAnotherNcclHostId) {
  const auto id_on = [](const char* host) {
    setenv("NCCL_HOSTID", host, 1);
    const DeviceInventory found = InspectGpus();
    unsetenv("NCCL_HOSTID");
    return found.devices.at(0).id;
  };
  EXPECT_EQ(id_on("a"), id_on("a"));
  EXPECT_NE(id_on("a"), id_on("b"));
}

TEST(CudaDevice, WritesKeepTheirOrderAsTheyLapTheRing) {
  // Small enough for the compute stream, large enough for the copy stream, and one to a segment.
  for (const int64_t size : {4000, 30'000, 600'000}) {
    const Accumulator sum(OpenGpu({}), size);
    const int writes = size < 10'000 ? 600 : 3'000'000 / static_cast<int>(size) + 5;
    for (int i = 1; i <= writes; ++i) {
      sum.Write(static_cast<float>(i));
      sum.Add();
    }
    EXPECT_THAT(sum.Total(), Each(writes * (writes + 1) / 2)) << size;
  }
}

TEST(CudaDevice, WritingWaitsForNothingAndAMirrorOnlyForItsOwnCopy) {
  const Accumulator sum(OpenGpu({}), 30'000);
  const std::unique_ptr<HostMirror> mirror = sum.device->Mirror(sizeof(float));
  sum.Total();
  const int64_t before = Count().work_done;
  sum.Write(5);
  sum.Add();
  mirror->Fetch(sum.total(), mirror->bytes());
  const int64_t launches = Count().launches;
  sum.Add();
  EXPECT_EQ(Count().launches, launches + 1);
  EXPECT_EQ(Count().work_done, before);
  mirror->Await();
  EXPECT_EQ(*reinterpret_cast<float*>(mirror->bytes().data()), 5);
  EXPECT_EQ(Count().work_done, before + 4);  // Two hops up, one kernel, and one copy down.
}

TEST(CudaDevice, ARecordingRunsItsFunctionOnlyTwice) {
  const Accumulator sum(OpenGpu({}), 100);
  int calls = 0;
  const std::function<void()> replay = sum.device->Record([&] {
    ++calls;
    sum.Add();
  });
  for (int i = 1; i <= 5; ++i) {
    sum.Write(static_cast<float>(i));
    replay();
  }
  EXPECT_EQ(calls, 2);
  EXPECT_THAT(sum.Total(), Each(15));
}

TEST(CudaDevice, AKernelThatIsPreparedBeforeACaptureIsNotLoadedDuringIt) {
  const Accumulator sum(OpenGpu({}), 100);
  const std::function<void()> replay = sum.device->Record([&] { sum.Add(); });
  sum.Write(1);
  replay();
  const TensorDesc bytes = TensorDesc::RowMajor(DType::kU8, {3});
  sum.device->Prepare({kernel::Copy{}, {bytes}, {bytes}});
  replay();
  EXPECT_THAT(sum.Total(), Each(2));
}

TEST(CudaDevice, AFailedCaptureLeavesTheStreamUsable) {
  const Accumulator sum(OpenGpu({}), 100);
  const std::function<void()> replay = sum.device->Record([&] { sum.Total(); });
  replay();
  EXPECT_THAT(ErrorOf(replay, ErrorKind::kFailed), HasSubstr("cudaErrorStreamCaptureUnsupported"));
  EXPECT_THAT(sum.Total(), Each(0));
}

TEST(CudaDevice, OutOfMemoryGivesTheFigures) {
  const std::unique_ptr<Device> device = OpenGpu({});
  const std::unique_ptr<Allocation> held = device->Allocate(3 << 20);
  EXPECT_THAT(ErrorOf([&] { device->Allocate(int64_t{100} << 30); }),
              AllOf(HasSubstr("100 GiB more is needed beside the 3.0 MiB in use"),
                    HasSubstr("of 80.0 GiB is free"), HasSubstr("micro_batch")));
  EXPECT_EQ(device->memory()->peak_bytes, 3 << 20);
}

TEST(CudaDevice, RefusesWhatItCannotDoByName) {
  const std::unique_ptr<Device> device = OpenGpu({});
  const TensorDesc matrix = TensorDesc::RowMajor(DType::kF64, {2, 2});
  EXPECT_THAT(ErrorOf([&] { device->Prepare({kernel::Matmul{}, {matrix, matrix}, {matrix}}); }),
              HasSubstr("f64"));
  const TensorDesc huge = TensorDesc::RowMajor(DType::kF32, {int64_t{1} << 44});
  EXPECT_THAT(ErrorOf([&] { device->Prepare({kernel::Copy{}, {huge}, {huge}}); }),
              HasSubstr("too large for one CUDA launch"));
}

TEST(CudaDevice, Tf32IsUsedOnlyWhenAskedFor) {
  const kernel_testing::KernelCases& row =
      kernel_testing::CaseTable()[kernel::Any(kernel::Matmul{}).index()];
  EXPECT_EQ(FindFirstFault(*OpenGpu({}), CasesOf(row, DType::kF32, 5)), "");
  EXPECT_THAT(FindFirstFault(*OpenGpu({.tf32 = true}), CasesOf(row, DType::kF32, 5)),
              HasSubstr("output 0 at"));
}

// The emulator does not round a convolution's factors, so only the way to cuDNN is tested.
TEST(CudaDevice, Tf32ConvolutionsTakeChannelsLast) {
  const std::unique_ptr<Device> device = OpenGpu({.tf32 = true});
  for (const char* name : {"Conv", "ConvInputGrad", "ConvWeightGrad"}) {
    const std::vector<kernel_testing::Case> cases =
        CasesOf(kernel_testing::RowOf(name), DType::kF32, 15);
    EXPECT_EQ(FindFirstFault(*device, cases), "") << name;
    for (const kernel_testing::Case& test : cases) {
      const TensorDesc images = ChooseSpec(*device, test).inputs[0];
      EXPECT_TRUE(images.SameLayout(TensorDesc::ChannelsLast(DType::kF32, images.shape))) << name;
    }
  }
}

TEST(CudaDevice, ARowsSumHasTheSameBitsBesideAnyNumberOfOthers) {
  const std::unique_ptr<Device> device = OpenGpu({});
  const auto sum_of_first = [&](int64_t rows, int64_t columns, int64_t alignment) {
    kernel_testing::Dice dice(1);
    std::vector<float> values(rows * columns);
    for (float& value : values) value = static_cast<float>(dice.Uniform(-1, 1));
    const std::unique_ptr<Allocation> x = device->Allocate(std::ssize(values) * 4);
    const std::unique_ptr<Allocation> y = device->Allocate(rows * 4);
    device->Write(x->buffer(), std::as_bytes(std::span(values)));
    const std::unique_ptr<Kernel> sum = device->Prepare(
        {kernel::Reduce{kernel::Reduction::kSum, Expr::Identity(DType::kF32), /*rows_apart=*/true},
         {TensorDesc::RowMajor(DType::kF32, {rows, columns})},
         {TensorDesc::RowMajor(DType::kF32, {rows, 1})},
         alignment});
    const std::unique_ptr<Allocation> scratch = device->Allocate(sum->scratch_bytes());
    sum->Enqueue(device->stream(),
                 {std::array{x->buffer()}, std::array{y->buffer()}, scratch->buffer()});
    float first = 0;
    device->Read(y->buffer(), std::as_writable_bytes(std::span(&first, 1)));
    return first;
  };
  // Were its rows not apart, the last would be summed in 5 parts alone, and in 3 among 300.
  for (const int64_t columns : {70, 4096, 20'481})
    EXPECT_EQ(sum_of_first(1, columns, 4), sum_of_first(300, columns, kBufferAlignment)) << columns;
}

// The table's indices fit one chunk of the sort. Whole numbers sum exactly in any order.
TEST(CudaDevice, ScatterAddTakesMoreChunksThanAWarpHasLanes) {
  using kernel_testing::HostTensor;
  kernel_testing::Dice dice(1);
  const auto drawn = [&](DType dtype, const Shape& shape) {
    return HostTensor(TensorDesc::RowMajor(dtype, shape),
                      [&] { return static_cast<double>(dice.Between(-1, 40)); });
  };
  const kernel_testing::Case test = {
      kernel::ScatterAdd{},
      {drawn(DType::kF32, {34'000, 3}), drawn(DType::kI64, {34'000})},
      {{TensorDesc::RowMajor(DType::kF32, {37, 3})}}};
  EXPECT_EQ(kernel_testing::FindFirstFault(*OpenGpu({}), {test}), "");
}

TEST(CudaDevice, AttentionsGradientComesInPiecesThatBoundItsWorkspace) {
  using kernel_testing::HostTensor;
  constexpr int64_t kScoreBytes = int64_t{2} * 128 * 128;
  kernel_testing::Dice dice(1);
  const TensorDesc heads = TensorDesc::RowMajor(DType::kBf16, {4, 4, 128, 8});
  const auto drawn = [&] { return HostTensor(heads, [&] { return dice.Uniform(-1, 1); }); };
  const kernel::Attention op = {.scale = 0.3, .causal = true};
  const std::vector<HostTensor> qkv = {drawn(), drawn(), drawn()};
  const std::vector<HostTensor> saved = kernel_testing::RunReference(
      op, qkv, {heads, TensorDesc::RowMajor(DType::kF32, {4, 4, 128})});
  const kernel_testing::Output gradient = {heads, {.relative = 1.0 / 128, .magnitude = 0.01}};
  const kernel_testing::Case test = {kernel::AttentionGrad{op},
                                     {drawn(), qkv[0], qkv[1], qkv[2], saved[0], saved[1]},
                                     {gradient, gradient, gradient},
                                     /*aligned=*/true};
  for (const auto& [room, piece] : {std::pair{1, 1}, {3, 2}, {13, 8}, {99, 16}}) {
    setenv("EMULATED_GPU_BYTES", std::to_string(int64_t{64} * room * kScoreBytes).c_str(), 1);
    const std::unique_ptr<Device> device = OpenGpu({});
    unsetenv("EMULATED_GPU_BYTES");  // The operands would not fit.
    EXPECT_EQ(device->Prepare(ChooseSpec(*device, test))->scratch_bytes() / kScoreBytes, piece);
    EXPECT_EQ(kernel_testing::FindFirstFault(*device, {test}), "");
  }
}

KernelSpec AttentionGradOver(int64_t length, bool causal, int64_t samples = 4) {
  const TensorDesc heads = TensorDesc::RowMajor(DType::kBf16, {samples, 3, length, 8});
  const TensorDesc log_sum = TensorDesc::RowMajor(DType::kF32, {samples, 3, length});
  return {kernel::AttentionGrad{{.scale = 0.3, .causal = causal}},
          {heads, heads, heads, heads, heads, log_sum},
          {heads, heads, heads},
          kBufferAlignment};
}

TEST(CudaDevice, TheBoundOnAttentionsWorkspaceCountsWholeTiles) {
  constexpr int64_t kScoreBytes = int64_t{2} * 192 * 256;
  setenv("EMULATED_GPU_BYTES", std::to_string(int64_t{64} * 6 * kScoreBytes).c_str(), 1);
  const std::unique_ptr<Device> device = OpenGpu({});
  unsetenv("EMULATED_GPU_BYTES");
  EXPECT_EQ(device->Prepare(AttentionGradOver(130, true))->scratch_bytes() / kScoreBytes, 6);
}

TEST(CudaDevice, CudnnIsNotAskedForGradientsOfAttentionThatItIsKnownToSpoil) {
  const auto asks = [](int64_t length, bool causal, int64_t samples = 4) {
    const int64_t before = Count().dnn_plans + Count().dnn_refusals;
    OpenGpu({})->Prepare(AttentionGradOver(length, causal, samples));
    return Count().dnn_plans + Count().dnn_refusals > before;
  };
  EXPECT_FALSE(asks(192, false));
  EXPECT_FALSE(asks(1, true));
  EXPECT_FALSE(asks(33, true, 2));
  EXPECT_TRUE(asks(33, true, 4));
  EXPECT_TRUE(asks(192, true));
  EXPECT_TRUE(asks(128, false));
}

TEST(CudaDevice, AReproducibleKernelTakesImagesInOneOrderHoweverTheyCome) {
  const TensorDesc images = TensorDesc::RowMajor(DType::kF32, {2, 3, 4, 4});
  const TensorDesc channels = TensorDesc::RowMajor(DType::kF32, {3});
  const kernel::Pool pool = {.mode = kernel::PoolMode::kAverage, .size = {1, 1}};
  for (const bool reproducible : {false, true}) {
    for (KernelSpec spec :
         {KernelSpec{
              kernel::BatchNorm{}, {images, channels, channels}, {images, channels, channels}},
          KernelSpec{pool, {images}, {images}}}) {
      spec.reproducible = reproducible;
      OpenGpu({})->ChooseLayouts(spec);
      EXPECT_EQ(spec.inputs[0].IsRowMajor(), !reproducible);
    }
  }
}

std::string CopySource(const Shape& shape, int64_t alignment) {
  const TensorDesc desc = TensorDesc::RowMajor(DType::kF32, shape);
  return gpu::GenerateCopy({kernel::Copy{}, {desc}, {desc}, alignment}).source;
}

TEST(GeneratedSource, MovesWholeVectorsOnlyWhereTheyAreAligned) {
  EXPECT_THAT(CopySource({64, 64}, 16), HasSubstr("Load<float, 4, kPacked>"));
  EXPECT_THAT(CopySource({64, 64}, 4), Not(HasSubstr("kPacked")));
}

TEST(GeneratedSource, IsSharedByGaplessTensorsOfAnyShapeUntilIndicesNeed64Bits) {
  EXPECT_EQ(CopySource({768}, 64), CopySource({50257, 768}, 64));
  EXPECT_THAT(CopySource({768}, 64), HasSubstr("Index = unsigned"));
  EXPECT_THAT(CopySource({int64_t{1} << 31}, 64), HasSubstr("Index = Int64"));
}

}  // namespace
}  // namespace lockstep::cuda
