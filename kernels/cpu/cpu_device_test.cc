#include "kernels/cpu/cpu_device.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "kernels/base/error.h"
#include "kernels/testing/check.h"
#include "kernels/testing/generators.h"

namespace lockstep::kernel_testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string FaultOnOneToThreeThreads(const Case& test) {
  const std::array owners = {MakeCpuDevice(1), MakeCpuDevice(2), MakeCpuDevice(3)};
  return FindFault(std::array{owners[0].get(), owners[1].get(), owners[2].get()}, test);
}

class CpuKernel : public ::testing::TestWithParam<size_t> {};

TEST_P(CpuKernel, MatchesTheReference) {
  const KernelCases& cases = CaseTable()[GetParam()];
  int faults = 0;
  for (int seed = 0; seed < cases.count && faults < 5; ++seed) {
    const std::string fault = FaultOnOneToThreeThreads(CaseOf(cases, seed));
    if (fault.empty()) continue;
    ADD_FAILURE() << "seed " << seed << ", " << fault;
    ++faults;
  }
}

TEST_P(CpuKernel, MatchesTheReferenceInBf16) {
  const KernelCases& cases = CaseTable()[GetParam()];
  const std::array owners = {MakeCpuDevice(2), MakeCpuDeviceWithBf16Products(2)};
  std::vector devices = {owners[0].get()};
  if (owners[1]) devices.push_back(owners[1].get());
  for (int seed = 0; seed < cases.count / 2; ++seed) {
    ASSERT_EQ(FindFault(devices, CaseOf(cases, seed, DType::kBf16)), "") << "seed " << seed;
  }
}

TEST_P(CpuKernel, CanGiveTheSameBitsOnAnyNumberOfThreads) {
  const KernelCases& cases = CaseTable()[GetParam()];
  for (int seed = 0; seed < cases.count; ++seed) {
    Case test = CaseOf(cases, seed, seed % 3 == 2 ? DType::kBf16 : DType::kF32);
    test.reproducible = true;
    ASSERT_EQ(FaultOnOneToThreeThreads(test), "") << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuKernel, ::testing::Range<size_t>(0, CaseTable().size()),
                         [](const auto& row) {
                           return std::string(CaseTable()[row.param].kernel);
                         });

std::vector<float> Noise(int64_t count) {
  Dice dice(count);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(dice.Uniform(-1, 1));
  return values;
}

// The outputs of a kernel on f32 operands that are too large for the reference.
std::vector<std::vector<float>> RunOnNoise(const kernel::Any& op, const std::vector<Shape>& inputs,
                                           const std::vector<Shape>& outputs, int threads) {
  const std::unique_ptr<Device> device = MakeCpuDevice(threads);
  KernelSpec spec = {.op = op, .reproducible = true};
  std::vector<std::vector<float>> values;
  std::vector<Buffer> buffers;
  for (const auto* shapes : {&inputs, &outputs}) {
    for (const Shape& shape : *shapes) {
      (shapes == &inputs ? spec.inputs : spec.outputs)
          .push_back(TensorDesc::RowMajor(DType::kF32, shape));
      buffers.push_back({values.emplace_back(Noise(NumElements(shape))).data()});
    }
  }
  device->ChooseLayouts(spec);
  const std::unique_ptr<Kernel> kernel = device->Prepare(spec);
  const std::unique_ptr<Allocation> scratch = device->Allocate(kernel->scratch_bytes());
  const std::span<const Buffer> all = buffers;
  kernel->Enqueue(device->stream(),
                  {all.first(inputs.size()), all.subspan(inputs.size()), scratch->buffer()});
  return {values.begin() + std::ssize(inputs), values.end()};
}

TEST(CpuDevice, LargeKernelsCanGiveTheSameBitsOnAnyNumberOfThreads) {
  const kernel::Conv same = {{.padding = {1, 1}}};
  const kernel::Conv strided = {{{2, 2}, {1, 1}}};
  const Shape image = {6, 64, 20, 20};
  const Shape halved = {6, 64, 10, 10};
  const Shape filters = {64, 64, 3, 3};
  const std::vector<std::tuple<kernel::Any, std::vector<Shape>, std::vector<Shape>>> rows = {
      {kernel::Matmul{}, {{40, 9000}, {9000, 50}}, {{40, 50}}},
      {kernel::Matmul{}, {{700, 600}, {600, 1100}, {700, 1100}}, {{700, 1100}}},
      {same, {image, filters}, {image}},
      {same, {{6, 3, 20, 20}, {64, 3, 3, 3}}, {image}},
      {strided, {image, filters}, {halved}},
      {kernel::ConvInputGrad{same}, {image, filters}, {image}},
      {kernel::ConvInputGrad{strided}, {halved, filters}, {image}},
      {kernel::ConvWeightGrad{same}, {image, image}, {filters, {64}}},
      {kernel::ConvWeightGrad{strided}, {image, halved}, {filters, {64}}},
      {kernel::BatchNorm{}, {image, {64}, {64}}, {image, {64}, {64}}}};
  for (const auto& [op, inputs, outputs] : rows) {
    const auto alone = RunOnNoise(op, inputs, outputs, 1);
    for (const int threads : {2, 5})
      EXPECT_TRUE(RunOnNoise(op, inputs, outputs, threads) == alone) << NameOf(op) << threads;
  }
}

#ifdef __x86_64__
TEST(CpuDevice, OneVariableHoldsAllKernelsToAvx2) {
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  const bool is_held = (limit != nullptr && std::string_view(limit) == "AVX2");
  const bool is_wide = InspectCpu().devices[0].detail.find("AVX3") != std::string::npos;
  EXPECT_EQ(is_wide, !is_held && __builtin_cpu_supports("avx512bw"));
}
#endif

TEST(CpuDevice, RefusesATypeThatAKernelLacksByName) {
  const TensorDesc matrix = TensorDesc::RowMajor(DType::kF64, {2, 2});
  const KernelSpec spec = {kernel::Matmul{}, {matrix, matrix}, {matrix}};
  EXPECT_THAT([&] { MakeCpuDevice(1)->Prepare(spec); },
              ThrowsMessage<Error>(AllOf(HasSubstr("matmul"), HasSubstr("f64"))));
}

TEST(CpuDevice, AKernelRunsOnAnotherThreadThanPreparedIt) {
  constexpr int64_t kSize = 200;
  const TensorDesc matrix = TensorDesc::RowMajor(DType::kF32, {kSize, kSize});
  const std::unique_ptr<Device> device = MakeCpuDevice(3);
  const std::unique_ptr<Kernel> kernel =
      device->Prepare({kernel::Matmul{}, {matrix, matrix}, {matrix}});
  const std::unique_ptr<Allocation> scratch = device->Allocate(kernel->scratch_bytes());
  std::vector<float> ones(kSize * kSize, 1);
  std::vector<float> product(ones.size());
  const std::array inputs = {Buffer{ones.data()}, Buffer{ones.data()}};
  const std::array outputs = {Buffer{product.data()}};
  std::thread([&] {
    kernel->Enqueue(device->stream(), {inputs, outputs, scratch->buffer()});
  }).join();
  EXPECT_THAT(product, ::testing::Each(kSize));
}

// Too large for the reference. Each row of a picks one row of b, so the product is exact.
TEST(CpuDevice, AWideProductIsWholeOnAnyNumberOfThreads) {
  constexpr int64_t kRows = 1099;
  constexpr int64_t kDepth = 1100;
  constexpr int64_t kColumns = 3001;
  constexpr int64_t kPitch = 3072;
  std::vector<float> a(kRows * kDepth);
  std::vector<float> b(kDepth * kPitch);
  std::vector<float> expected;
  std::iota(b.begin(), b.end(), 0.0F);
  for (int64_t row = 0; row < kRows; ++row) {
    a[row * kDepth + row] = 1;
    for (int64_t i = 0; i < kColumns; ++i) expected.push_back(b[row * kPitch + i] + b[i]);
  }
  const TensorDesc y = TensorDesc::RowMajor(DType::kF32, {kRows, kColumns});
  for (const auto& [threads, reproducible] :
       {std::pair{1, false}, {2, false}, {6, false}, {3, true}}) {
    const std::unique_ptr<Device> device = MakeCpuDevice(threads);
    const std::unique_ptr<Kernel> kernel =
        device->Prepare({kernel::Matmul{},
                         {TensorDesc::RowMajor(y.dtype, {kRows, kDepth}),
                          {y.dtype, {kDepth, kColumns}, {kPitch, 1}},
                          {y.dtype, y.shape, {0, 1}}},
                         {y},
                         /*alignment=*/1,
                         reproducible});
    const std::unique_ptr<Allocation> scratch = device->Allocate(kernel->scratch_bytes());
    std::vector<float> product(expected.size());
    const std::array inputs = {Buffer{a.data()}, Buffer{b.data()}, Buffer{b.data()}};
    const std::array outputs = {Buffer{product.data()}};
    kernel->Enqueue(device->stream(), {inputs, outputs, scratch->buffer()});
    EXPECT_TRUE(product == expected) << threads;
  }
}

}  // namespace
}  // namespace lockstep::kernel_testing
