#pragma once

#include <functional>
#include <vector>

#include "kernels/cuda/codegen/generate.h"
#include "kernels/cuda/plan/context.h"
#include "kernels/cuda/plan/formula.h"
#include "kernels/device.h"

namespace lockstep::cuda {

// One run of a kernel, in which its operands have addresses.
struct Call {
  template <typename T = void>
  T* At(const Operand& operand) const {
    return static_cast<T*>(Find(operand));
  }
  void* Find(const Operand& operand) const;

  const GpuStream& stream;
  const KernelArgs& args;
  std::byte* scratch;
};

// A kernel as a list of launches and library calls, with everything but addresses settled.
class Chain final : public Kernel {
 public:
  Chain(Context& context, KernelSpec spec) : context_(context), spec_(std::move(spec)) {}

  Context& context() const { return context_; }
  const KernelSpec& spec() const { return spec_; }

  Operand Input(size_t index) const;
  Operand Output(size_t index) const;
  // Scratch that lasts through all the steps.
  Operand Temporary(const TensorDesc& desc);
  Operand Workspace(int64_t bytes) { return Temporary(TensorDesc::RowMajor(DType::kU8, {bytes})); }
  int64_t AlignmentOf(const Operand& operand) const;

  void Add(std::function<void(const Call&)> step) { steps_.push_back(std::move(step)); }

  // One of our own kernels, which the type that `arguments` returns names.
  template <typename Binder>
  void Launch(const Grid& grid, const Binder& arguments) {
    if (grid.blocks == 0) return;
    CheckLimits(grid);
    const Functions::Id id =
        context_.functions.Own(std::invoke_result_t<Binder, const Call&>::kKernel);
    Add([this, id, grid, arguments](const Call& call) {
      auto bound = arguments(call);
      context_.functions.Launch(id, grid, &bound, call.stream);
    });
  }

  // Generated steps, as the kernels of those names. They take empty tensors too.
  void Elementwise(const Expr& expr, const std::vector<Operand>& inputs,
                   const std::vector<Operand>& outputs);
  void Reduce(const kernel::Reduce& op, const std::vector<Operand>& inputs,
              const std::vector<Operand>& outputs);
  // Bit for bit, unless the types differ.
  void Copy(const Operand& from, const Operand& to);
  void Assign(const std::vector<Operand>& outputs, const std::vector<Term>& terms);
  void Sum(const std::vector<Operand>& outputs, const std::vector<Term>& terms);
  // If any of those inputs is empty, makes every output zero and returns true.
  bool ZeroOutputsIfEmpty(std::initializer_list<size_t> inputs);

  int64_t scratch_bytes() const override;
  void Enqueue(Stream& stream, const KernelArgs& args) override;

 private:
  KernelSpec SpecOf(const std::vector<Operand>& inputs, const std::vector<Operand>& outputs) const;
  void AddGenerated(GeneratedKernel kernel, Grid grid, std::vector<Operand> operands,
                    const std::vector<Operand>& outputs);

  Context& context_;
  KernelSpec spec_;
  int64_t reserved_bytes_ = 0;
  std::vector<std::function<void(const Call&)>> steps_;
};

constexpr int64_t DivideUp(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

}  // namespace lockstep::cuda
