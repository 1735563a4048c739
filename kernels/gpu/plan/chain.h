#pragma once

#include <functional>
#include <vector>

#include "kernels/gpu/codegen/generate.h"
#include "kernels/gpu/plan/formula.h"
#include "kernels/gpu/source/arguments.h"
#include "kernels/gpu/target.h"

namespace lockstep::gpu {

// Lets Chain::Launch tell a kernel from the type of its arguments.
#define GPU_NAME_KERNEL(name, Args) \
  constexpr const char* KernelOf(const Args*) { return #name; }
GPU_KERNELS(GPU_NAME_KERNEL)

// One run of a kernel, in which its operands have places.
struct Call {
  Buffer Find(const Operand& operand) const;
  template <typename T = Byte>
  T* At(const Operand& operand) const {
    return reinterpret_cast<T*>(target.AddressOf(Find(operand)));
  }

  const Target& target;
  Stream& stream;
  const KernelArgs& args;
  Buffer scratch;
};

// A kernel as a list of launches and library calls, with everything but addresses settled.
class Chain : public Kernel {
 public:
  Chain(Target& target, KernelSpec spec) : target_(target), spec_(std::move(spec)) {}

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
    using Args = std::invoke_result_t<Binder, const Call&>;
    target_.CheckLimits(grid, sizeof(Args));
    const Target::Id id = target_.Own(KernelOf(static_cast<const Args*>(nullptr)));
    Add([this, id, grid, arguments](const Call& call) {
      Args bound = arguments(call);
#if __has_builtin(__builtin_clear_padding)
      __builtin_clear_padding(&bound);  // The Metal emulator takes stale bytes for addresses.
#endif
      target_.Launch(id, grid, std::as_bytes(std::span(&bound, 1)), call.stream, call.args);
    });
  }

  // The back end's own steps, on the kernel's first inputs. No operand is empty, there is no bias,
  // and a product lies by rows and is f32.
  virtual void AddProduct(const Operand& y) = 0;
  virtual void AddConvolution(const Operand& result) = 0;
  virtual void AddAverage(const kernel::Pool& op, bool backward) = 0;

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

  Target& target_;
  KernelSpec spec_;
  int64_t reserved_bytes_ = 0;
  std::vector<std::function<void(const Call&)>> steps_;
};

}  // namespace lockstep::gpu
