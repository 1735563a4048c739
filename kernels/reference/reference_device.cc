#include "kernels/reference/reference_device.h"

#include <utility>

#include "kernels/host_device.h"
#include "kernels/reference/kernels.h"

namespace lockstep {
namespace {

reference::Views ViewsOf(const std::vector<TensorDesc>& descs, std::span<const Buffer> buffers) {
  reference::Views views;
  for (size_t i = 0; i < descs.size(); ++i) views.emplace_back(descs[i], HostAddress(buffers[i]));
  return views;
}

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(KernelSpec spec) : spec_(std::move(spec)) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const reference::Views inputs = ViewsOf(spec_.inputs, args.inputs);
    const reference::Views outputs = ViewsOf(spec_.outputs, args.outputs);
    std::visit([&](const auto& op) { reference::Run(op, inputs, outputs); }, spec_.op);
  }

 private:
  KernelSpec spec_;
};

class ReferenceDevice final : public HostDevice {
 public:
  std::string name() const override { return "reference"; }
  void ChooseLayouts(KernelSpec& /*spec*/) const override {}
  std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) override {
    return std::make_unique<ReferenceKernel>(spec);
  }
};

}  // namespace

std::unique_ptr<Device> MakeReferenceDevice() { return std::make_unique<ReferenceDevice>(); }

}  // namespace lockstep
