#include "kernels/cuda/cuda_device.h"

#include "kernels/base/error.h"
#include "kernels/cuda/plan/kernels.h"
#include "kernels/cuda/plan/product_pieces.h"
#include "kernels/cuda/runtime/memory.h"
#include "kernels/cuda/runtime/recording.h"
#include "kernels/cuda/runtime/uploader.h"

namespace lockstep::cuda {
namespace {

int CapabilityOf(int gpu) {
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, gpu), "describe a GPU");
  return properties.major * 10 + properties.minor;
}

void RequireTrainingFloats(const KernelSpec& spec) {
  if (!kernel::MixesFloats(spec.op) || kernel::IsAnyOf<kernel::ArgMax>(spec.op)) return;
  for (const TensorDesc& input : spec.inputs) {
    if (input.dtype != DType::kF64) continue;
    throw BadInput(
        "the cuda device has only elementwise kernels and reductions for f64. Cast the operands to "
        "f32");
  }
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const DeviceOptions& options)
      : stream_(options.index),
        allocator_(options.index),
        uploader_(stream_, allocator_),
        context_(stream_, CapabilityOf(options.index), allocator_.memory().total_bytes,
                 options.tf32) {}

  // Queued work may still read the uploader's memory and the loaded kernels.
  ~CudaDevice() override {
    try {
      stream_.Synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever needed that work was told.
    }
  }

  std::string name() const override { return absl::StrCat("cuda:", stream_.gpu()); }
  bool is_host() const override { return false; }
  Stream& stream() override { return stream_; }

  std::optional<DeviceMemory> memory() const override { return allocator_.memory(); }
  std::unique_ptr<Allocation> Allocate(int64_t bytes) override {
    return allocator_.Allocate(bytes);
  }
  void Write(Buffer to, std::span<const std::byte> from) override { uploader_.Write(to, from); }
  void Read(Buffer from, std::span<std::byte> to) override {
    stream_.Copy(to.data(), AddressOf(from), to.size(), cudaMemcpyDeviceToHost);
    stream_.Synchronize();
  }
  std::unique_ptr<HostMirror> Mirror(int64_t bytes) override {
    return MakePinnedMirror(stream_, bytes);
  }

  void ChooseLayouts(KernelSpec& spec) const override {
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { cuda::ChooseLayouts(op, spec, context_.tf32); }) {
            cuda::ChooseLayouts(op, spec, context_.tf32);
          } else {
            gpu::ChooseLayouts(op, spec);
          }
        },
        spec.op);
  }
  bool FusesActivation(const KernelSpec& spec) const override {
    return cuda::FusesActivation(spec);
  }
  int64_t PitchOfLogits(int64_t classes, DType dtype) const override {
    return PitchFor(classes, dtype);
  }

  std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) override {
    RequireTrainingFloats(spec);
    UseGpu(stream_.gpu());
    auto chain = std::make_unique<Chain>(context_, spec);
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { cuda::Plan(op, *chain); }) {
            cuda::Plan(op, *chain);
          } else {
            gpu::Plan(op, *chain);
          }
        },
        spec.op);
    return chain;
  }

  std::function<void()> Record(std::function<void()> enqueue) override {
    return [this, run = RecordAsGraph(stream_, std::move(enqueue))] {
      context_.functions.CompilePending();  // Or else a launch would, within the capture.
      run();
    };
  }

 private:
  GpuStream stream_;
  Allocator allocator_;
  Uploader uploader_;
  Context context_;
};

}  // namespace

std::unique_ptr<Device> OpenGpu(const DeviceOptions& options) {
  return std::make_unique<CudaDevice>(options);
}

}  // namespace lockstep::cuda
