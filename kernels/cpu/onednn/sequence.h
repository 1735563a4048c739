#pragma once

#include <functional>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <vector>

#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/device.h"

namespace lockstep::cpu {

// Where an operand will be when a kernel runs.
struct Place {
  enum class Area : uint8_t { kInput, kOutput, kScratch };

  Area area = Area::kScratch;
  int64_t index = 0;  // The operand's number, or a byte offset into the scratch.

  Buffer BufferIn(const KernelArgs& args) const;
  float* In(const KernelArgs& args) const;
};

constexpr Place Input(int64_t index) { return {Place::Area::kInput, index}; }
constexpr Place Output(int64_t index) { return {Place::Area::kOutput, index}; }

// A kernel as a list of steps, most of them oneDNN primitives, with every object made beforehand.
class Sequence final : public Kernel {
 public:
  struct Binding {
    int argument;  // Such as DNNL_ARG_SRC.
    Place place;
  };

  // Lets `plan` add the steps, with oneDNN planning for `threads` threads. Throws, naming the
  // kernel, unless every operand is f32 or it suits bf16 products.
  static std::unique_ptr<Kernel> Build(std::string_view name, const KernelSpec& spec, int threads,
                                       const std::function<void(Sequence&)>& plan);

  static const dnnl::engine& Engine();
  // What every primitive is made with: it takes its scratchpad from us.
  static dnnl::primitive_attr Attributes();

  int threads() const { return threads_; }
  // Scratch that lasts through all the steps.
  Place Reserve(int64_t bytes);

  void Add(const dnnl::primitive_desc_base& primitive, const std::vector<Binding>& bindings);
  void Add(std::function<void(const KernelArgs&)> step);
  // Adds another kernel: on all the operands of this one, or on one input and one output.
  void Add(std::unique_ptr<Kernel> kernel);
  void Add(std::unique_ptr<Kernel> kernel, Place input, Place output);
  void AddReorder(Place from, const dnnl::memory::desc& from_desc, Place to,
                  const dnnl::memory::desc& to_desc);
  void AddZeros(Place place, const TensorDesc& dense);
  // Adds y = the input, for a `from` of y's shape that may repeat.
  void AddCopy(Place input, const TensorDesc& from, const TensorDesc& y);

  int64_t scratch_bytes() const override { return reserved_bytes_ + step_bytes_; }
  void Enqueue(Stream& stream, const KernelArgs& args) override;

 private:
  explicit Sequence(int threads);

  // Scratch that each step may use for itself. It lies after all that is reserved.
  Buffer StepScratch(const KernelArgs& args) const { return args.scratch + reserved_bytes_; }

  int threads_;
  dnnl::stream stream_;
  Stream* host_stream_ = nullptr;  // During Enqueue.
  int64_t reserved_bytes_ = 0;
  int64_t step_bytes_ = 0;
  std::vector<std::function<void(const KernelArgs&)>> steps_;
};

// As ThreadsFor, for work that is counted in multiply-adds.
constexpr int ThreadsForProducts(int threads, int64_t products) {
  constexpr int64_t kProductsPerElement = 8;
  return ThreadsFor(threads, products / kProductsPerElement);
}

// The plan for a kernel with an empty operand, which oneDNN may refuse or leave unwritten: its
// outputs are sums over nothing. Returns whether `spec` is such a kernel.
bool PlanZerosIfEmpty(const KernelSpec& spec, Sequence& steps);

}  // namespace lockstep::cpu
