#include "kernels/cpu/cpu_device.h"

#include "kernels/base/error.h"
#include "kernels/base/os/cpus.h"
#include "kernels/cpu/direct/batch_norm.h"
#include "kernels/cpu/in_pieces.h"
#include "kernels/cpu/in_tiles.h"
#include "kernels/cpu/onednn/bf16.h"
#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/routines.h"
#include "kernels/host_device.h"
#include "kernels/layouts.h"

namespace lockstep {
namespace {

constexpr cpu::PlainKernels kPlain = {
    [](KernelSpec& spec) {
      std::visit([&](const auto& op) { cpu::ChooseLayouts(op, spec); }, spec.op);
    },
    [](const KernelSpec& spec, int threads) {
      return std::visit([&](const auto& op) { return cpu::Prepare(op, spec, threads); }, spec.op);
    }};

// So that ONEDNN_MAX_CPU_ISA holds for every kernel.
const cpu::Routines& RoutinesWithinLimit() {
  static const cpu::Routines& routines = []() -> const cpu::Routines& {
    if (cpu::ProcessorBf16Support() == cpu::Bf16Support::kNone) cpu::AvoidAvx512();
    return cpu::BestRoutines();
  }();
  return routines;
}

class CpuDevice final : public HostDevice {
 public:
  CpuDevice(int threads, bool bf16_products) : threads_(threads), bf16_products_(bf16_products) {
    RoutinesWithinLimit();
  }

  std::string name() const override { return "cpu"; }

  void ChooseLayouts(KernelSpec& spec) const override {
    if (WidensInPieces(spec)) return cpu::ChooseLayoutsInPieces(spec, kPlain);
    if (bf16_products_ && cpu::SuitsBf16Products(spec)) {
      cpu::WidenAllButFactors(spec);
      if (spec.reproducible && kernel::IsAnyOf<kernel::ConvWeightGrad>(spec.op))
        Widen(spec.outputs[0]);
    } else if (kernel::MixesFloats(spec.op) &&
               !kernel::IsAnyOf<kernel::BatchNorm, kernel::BatchNormGrad>(spec.op)) {
      WidenAll(spec);
    }
    kPlain.choose_layouts(spec);
  }

  std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) override {
    if (WidensInPieces(spec)) return cpu::PrepareInPieces(spec, threads_, kPlain);
    if (!spec.reproducible || !cpu::DependsOnThreads(spec)) return kPlain.prepare(spec, threads_);
    if (kernel::IsAnyOf<kernel::Matmul>(spec.op) && spec.outputs[0].rank() == 2)
      return cpu::PrepareProductInTiles(spec, threads_, kPlain);
    return cpu::PrepareInPlainPieces(spec, threads_, kPlain);
  }

 private:
  bool WidensInPieces(const KernelSpec& spec) const {
    return cpu::WidensInPieces(spec, spec.reproducible ? 1 : threads_);
  }

  int threads_;
  bool bf16_products_;
};

}  // namespace

DeviceInventory InspectCpu() {
  const bool native = cpu::ProcessorBf16Support() == cpu::Bf16Support::kNative;
  return {.devices = {{"cpu", absl::StrCat(UsableCpus(), " usable, ", RoutinesWithinLimit().target,
                                           native ? ", with" : ", without", " bf16 products")}},
          .software = {{"oneDNN", cpu::OneDnnVersion()}}};
}

std::unique_ptr<Device> MakeCpuDevice(int threads) {
  if (threads < 1) throw BadInput("the cpu device needs at least 1 thread, not ", threads);
  return std::make_unique<CpuDevice>(threads,
                                     cpu::ProcessorBf16Support() == cpu::Bf16Support::kNative);
}

std::unique_ptr<Device> MakeCpuDeviceWithBf16Products(int threads) {
  if (cpu::ProcessorBf16Support() == cpu::Bf16Support::kNone) return nullptr;
  return std::make_unique<CpuDevice>(threads, /*bf16_products=*/true);
}

}  // namespace lockstep
