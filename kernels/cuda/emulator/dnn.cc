// cuDNN. The real library says, for a GPU that it is only told about, whether it has an engine for
// a graph. The reference kernels then do the arithmetic.
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "kernels/base/error.h"
#include "kernels/base/os/library.h"
#include "kernels/base/rounding.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/emulator/state.h"
#include "kernels/cuda/libraries/dnn_plan.h"
#include "kernels/reference/kernels.h"

namespace lockstep::cuda {
namespace emulator {
namespace {

// An A100 or an H100, in cuDNN's JSON.
std::string DescribeGpu() {
  const int64_t capability = Setting("EMULATED_CAPABILITY", 90);
  const bool hopper = capability >= 90;
  return absl::StrCat(R"({"deviceName": "Emulated GPU", "deviceVer": )", capability * 10,
                      R"(, "multiProcessorCount": )", hopper ? 132 : 108,
                      R"(, "maxSharedMemoryPerBlockOptin": )", hopper ? 232448 : 166912, R"(,
      "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
      "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048,
      "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
      "totalGlobalMem": 85000000000, "l2CacheSize": 41943040, "smClockRateKHz": 1410000, "memClockRateKHz": 1593000,
      "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "cudaDeviceId": 0, "driverVer": 13000})");
}

// Back from dnn_graph.h's terms to those of the reference.
reference::View ViewOf(const kernel::Any& op, TensorDesc desc, void* data, bool is_statistic) {
  if (is_statistic && kernel::IsAnyOf<kernel::Attention, kernel::AttentionGrad>(op)) {
    desc.shape.pop_back();
    desc.strides.pop_back();
  } else if (is_statistic) {
    desc = {desc.dtype, {desc.shape[1]}, {desc.strides[1]}};
  }
  return {desc, static_cast<std::byte*>(data)};
}

void RunReference(KernelSpec spec, std::vector<void*> operands) {
  // How many of the inputs and of the outputs are activations. The rest are vectors.
  std::pair<size_t, size_t> images = {spec.inputs.size(), spec.outputs.size()};
  std::vector<float> variance;
  if (kernel::IsAnyOf<kernel::Attention>(spec.op)) images.second = 1;
  if (kernel::IsAnyOf<kernel::AttentionGrad>(spec.op)) images.first = 5;
  if (kernel::IsAnyOf<kernel::BatchNorm>(spec.op)) images = {1, 1};
  if (const auto* norm = std::get_if<kernel::BatchNormGrad>(&spec.op)) {
    images = {2, 1};
    for (const double scale :
         std::span(static_cast<float*>(operands[4]), spec.inputs[4].elements())) {
      variance.push_back(static_cast<float>(1 / (scale * scale) - norm->epsilon));
    }
    operands[4] = variance.data();
  }
  reference::Views in;
  reference::Views out;
  for (const TensorDesc& desc : spec.inputs)
    in.push_back(ViewOf(spec.op, desc, operands[in.size()], in.size() >= images.first));
  for (const TensorDesc& desc : spec.outputs) {
    out.push_back(
        ViewOf(spec.op, desc, operands[in.size() + out.size()], out.size() >= images.second));
  }
  std::visit([&](const auto& op) { reference::Run(op, in, out); }, spec.op);
  if (const auto* norm = std::get_if<kernel::BatchNorm>(&spec.op)) {
    for (int64_t c = 0; c < out[2].size(0); ++c)
      out[2](c) = 1 / std::sqrt(out[2](c) + norm->epsilon);
  }
}

cudaError_t EnqueueReference(cudaStream_t stream, const KernelSpec& spec,
                             const std::vector<void*>& operands) {
  const std::scoped_lock lock(Mutex());
  for (size_t i = 0; i < operands.size(); ++i) {
    const TensorDesc& desc =
        i < spec.inputs.size() ? spec.inputs[i] : spec.outputs[i - spec.inputs.size()];
    if (std::bit_cast<uintptr_t>(operands[i]) % kDnnAlignment != 0 ||
        !IsOnGpu(operands[i], desc.span_bytes())) {
      return Refuse(cudaErrorMisalignedAddress,
                    "an operand of cuDNN is misaligned, or not on the GPU");
    }
  }
  return EnqueueKernel(stream, [=] {
    RunReference(spec, operands);
    return "";
  });
}

TensorDesc Read(cudnnTensorDescriptor_t descriptor) {
  cudnnDataType_t type{};
  std::array<int, 8> v{};
  Check(cudnnGetTensor4dDescriptor(descriptor, &type, v.data(), &v[1], &v[2], &v[3], &v[4], &v[5],
                                   &v[6], &v[7]),
        "read a descriptor");
  return {type == CUDNN_DATA_BFLOAT16 ? DType::kBf16 : DType::kF32,
          {v[0], v[1], v[2], v[3]},
          {v[4], v[5], v[6], v[7]}};
}

// For x and y, whichever way the kernel goes.
std::optional<kernel::Pool> Read(cudnnPoolingDescriptor_t pooling, cudnnTensorDescriptor_t x,
                                 cudnnTensorDescriptor_t y) {
  cudnnPoolingMode_t mode{};
  cudnnNanPropagation_t nan{};
  std::array<int, 6> v{};
  std::array<int, 4> shape{};
  Check(cudnnGetPooling2dDescriptor(pooling, &mode, &nan, v.data(), &v[1], &v[2], &v[3], &v[4],
                                    &v[5]),
        "read a descriptor");
  Check(
      cudnnGetPooling2dForwardOutputDim(pooling, x, shape.data(), &shape[1], &shape[2], &shape[3]),
      "size a pooling");
  if (mode != CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING || Read(x).dtype != Read(y).dtype ||
      Read(y).shape != Shape(shape.begin(), shape.end())) {
    return std::nullopt;
  }
  return kernel::Pool{kernel::PoolMode::kAverage, {v[0], v[1]}, {{v[4], v[5]}, {v[2], v[3]}}};
}

cudaStream_t& StreamOf(cudnnHandle_t handle) { return *reinterpret_cast<cudaStream_t*>(handle); }

cudnnStatus_t StatusOf(cudaError_t status) {
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (IsCapturing())
    return Refuse(CUDNN_STATUS_EXECUTION_FAILED, "cuDNN was started during a capture");
  *handle = reinterpret_cast<cudnnHandle_t>(new cudaStream_t());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete &StreamOf(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  StreamOf(handle) = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling,
                                  const void* /*alpha*/, cudnnTensorDescriptor_t x_desc,
                                  const void* x, const void* /*beta*/,
                                  cudnnTensorDescriptor_t y_desc, void* y) {
  const std::optional<kernel::Pool> pool = Read(pooling, x_desc, y_desc);
  if (!pool) return CUDNN_STATUS_BAD_PARAM;
  return StatusOf(EnqueueReference(StreamOf(handle), {*pool, {Read(x_desc)}, {Read(y_desc)}},
                                   {const_cast<void*>(x), y}));
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling,
                                   const void* /*alpha*/, cudnnTensorDescriptor_t /*y_desc*/,
                                   const void* /*y*/, cudnnTensorDescriptor_t dy_desc,
                                   const void* dy, cudnnTensorDescriptor_t /*x_desc*/,
                                   const void* /*x*/, const void* /*beta*/,
                                   cudnnTensorDescriptor_t dx_desc, void* dx) {
  const std::optional<kernel::Pool> pool = Read(pooling, dx_desc, dy_desc);
  if (!pool) return CUDNN_STATUS_BAD_PARAM;
  return StatusOf(EnqueueReference(StreamOf(handle),
                                   {kernel::PoolGrad{*pool}, {Read(dy_desc)}, {Read(dx_desc)}},
                                   {const_cast<void*>(dy), dx}));
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace emulator

std::optional<DnnPlan> BuildDnnPlan(Handles& /*handles*/, const KernelSpec& spec, bool tf32) {
  // The engines that compile at run time count as missing without a library of the driver's name.
  static const SharedLibrary kDriver(LOCKSTEP_DRIVER_STUB);
  if (!DnnGraph::Choose(spec, {.description = emulator::DescribeGpu(), .tf32 = tf32})) {
    ++emulator::Count().dnn_refusals;
    return std::nullopt;
  }
  ++emulator::Count().dnn_plans;
  int64_t workspace_bytes = 0;
  if (kernel::IsAnyOf<kernel::AttentionGrad>(spec.op)) {
    const Shape& q = spec.inputs[1].shape;
    const int64_t keys = spec.inputs[2].shape[2];
    // As cuDNN asks: bf16 scores, in tiles of 64 by 128.
    workspace_bytes = 2 * q[0] * q[1] * RoundUp(q[2], 64) * RoundUp(keys, 128);
  }
  return DnnPlan{
      workspace_bytes,
      [spec](std::span<void* const> operands, void* /*workspace*/, const GpuStream& stream) {
        Check(emulator::EnqueueReference(stream.Use(), spec, {operands.begin(), operands.end()}),
              "run cuDNN's kernel");
      }};
}

}  // namespace lockstep::cuda

// With no driver, cuDNN's heuristics fail to make a cuBLASLt handle, and leak its parts.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): LeakSanitizer's hook.
extern "C" const char* __lsan_default_suppressions() { return "leak:libcudnn_engines_precompiled"; }
