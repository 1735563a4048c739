#include "kernels/mps/mps_device.h"

#include <algorithm>

#include "kernels/base/error.h"
#include "kernels/base/number_text.h"
#include "kernels/gpu/plan/kernels.h"
#include "kernels/mps/chain.h"
#include "kernels/mps/runtime/transfers.h"

namespace lockstep::mps {
namespace {

void RefuseF64(const KernelSpec& spec) {
  const auto is_f64 = [](const auto& typed) { return typed.dtype == DType::kF64; };
  bool found =
      std::ranges::any_of(spec.inputs, is_f64) || std::ranges::any_of(spec.outputs, is_f64);
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.expr; }) found |= std::ranges::any_of(op.expr.code, is_f64);
      },
      spec.op);
  if (!found) return;
  throw BadInput("the mps device cannot run ", kernel::NameOf(spec.op),
                 " on f64, a type that Metal lacks. Cast to f32, or use the CPU");
}

// Throws, with the reason, unless there is one that the kernels are written for.
std::unique_ptr<api::Gpu> OpenAppleGpu() {
  std::unique_ptr<api::Gpu> gpu = api::OpenSystemGpu();
  if (!gpu) throw BadInput("it needs an Apple GPU, and Metal finds none");
  // A virtual Mac passes its work on to one, but claims an older family.
  const api::GpuFacts facts = gpu->facts();
  if (!facts.is_apple && !facts.name.starts_with("Apple Paravirtual"))
    throw BadInput("it needs an Apple GPU, M1 or later, and Metal finds \"", facts.name, "\"");
  return gpu;
}

class MpsDevice final : public Device {
 public:
  std::string name() const override { return "mps:0"; }
  bool is_host() const override { return false; }
  Stream& stream() override { return queue_; }

  std::optional<DeviceMemory> memory() const override { return transfers_.memory(); }
  std::unique_ptr<Allocation> Allocate(int64_t bytes) override {
    return transfers_.Allocate(bytes);
  }
  void Write(Buffer to, std::span<const std::byte> from) override { transfers_.Write(to, from); }
  void Read(Buffer from, std::span<std::byte> to) override { transfers_.Read(from, to); }
  std::unique_ptr<HostMirror> Mirror(int64_t bytes) override { return transfers_.Mirror(bytes); }

  void ChooseLayouts(KernelSpec& spec) const override {
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { mps::ChooseLayouts(op, spec); }) {
            mps::ChooseLayouts(op, spec);
          } else {
            gpu::ChooseLayouts(op, spec);
          }
        },
        spec.op);
  }
  // An addend costs a pass over the product anyway.
  bool FusesActivation(const KernelSpec& spec) const override { return spec.inputs.size() > 2; }

  std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) override {
    RefuseF64(spec);
    auto chain = std::make_unique<Chain>(functions_, spec);
    std::visit([&](const auto& op) { gpu::Plan(op, *chain); }, spec.op);
    return chain;
  }

  // A command buffer cannot run twice, so nothing is replayed. Committing lets the GPU start.
  std::function<void()> Record(std::function<void()> enqueue) override {
    return [this, enqueue = std::move(enqueue)] {
      enqueue();
      queue_.Commit();
    };
  }

 private:
  std::unique_ptr<api::Gpu> gpu_ = OpenAppleGpu();
  Functions functions_{*gpu_};
  Queue queue_{*gpu_};  // It waits for its work before the functions go.
  Transfers transfers_{*gpu_, queue_, functions_};
};

}  // namespace

DeviceInventory InspectGpus() {
  DeviceInventory found = {.has_f64 = false};
  try {
    const api::GpuFacts facts = OpenAppleGpu()->facts();
    found.devices.push_back({"mps:0",
                             absl::StrCat(facts.name, ", ", BytesText(facts.working_set_bytes),
                                          " shared with the host"),
                             absl::StrCat(absl::Hex(facts.registry_id))});
    found.software.push_back({"macOS", facts.system});
  } catch (const Error& error) {
    found.why_none = error.what();
  }
  return found;
}

std::unique_ptr<Device> OpenGpu(const DeviceOptions& /*options*/) {
  return std::make_unique<MpsDevice>();
}

}  // namespace lockstep::mps
