#include "engine/planning/modelled_device.h"

#include "kernels/base/error.h"
#include "kernels/host_device.h"

namespace lockstep {
namespace {

class ModelledKernel final : public Kernel {
  void Enqueue(Stream& /*stream*/, const KernelArgs& /*args*/) override {
    throw Failure("a modelled device runs nothing");
  }
};

class ModelledDevice final : public HostDevice {
  std::string name() const override { return "modelled"; }

  void ChooseLayouts(KernelSpec& spec) const override {
    // Attention gives its result in the order of its queries, which saves a copy.
    if (kernel::IsAnyOf<kernel::Attention>(spec.op) && spec.inputs[0].IsDense())
      spec.outputs[0].strides = spec.inputs[0].strides;
  }

  std::unique_ptr<Kernel> Prepare(const KernelSpec& /*spec*/) override {
    return std::make_unique<ModelledKernel>();
  }
};

}  // namespace

std::unique_ptr<Device> MakeModelledDevice() { return std::make_unique<ModelledDevice>(); }

}  // namespace lockstep
