#include "kernels/cpu/cpu_device.h"

#include "kernels/base/error.h"
#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/host_device.h"

namespace lockstep {
namespace {

class CpuDevice final : public HostDevice {
 public:
  explicit CpuDevice(int threads) : threads_(threads) {}

  std::string name() const override { return "cpu"; }

  void ChooseLayouts(KernelSpec& spec) const override {
    std::visit([&](const auto& op) { cpu::ChooseLayouts(op, spec); }, spec.op);
  }

  std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) override {
    return std::visit([&](const auto& op) { return cpu::Prepare(op, spec, threads_); }, spec.op);
  }

 private:
  int threads_;
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice(int threads) {
  if (threads < 1) throw BadInput("the cpu device needs at least 1 thread, not ", threads);
  return std::make_unique<CpuDevice>(threads);
}

}  // namespace lockstep
