#include "kernels/cpu/onednn/sequence.h"

#include <omp.h>

#include <algorithm>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/base/rounding.h"
#include "kernels/cpu/onednn/bf16.h"
#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/host_device.h"

namespace lockstep::cpu {
namespace {

// oneDNN sizes its teams by a setting of the calling thread.
class TeamSize {
 public:
  explicit TeamSize(int threads) { omp_set_num_threads(threads); }
  TeamSize(const TeamSize&) = delete;
  TeamSize& operator=(const TeamSize&) = delete;
  ~TeamSize() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

}  // namespace

std::string OneDnnVersion() {
  const dnnl::version_t& version = *dnnl::version();
  return absl::StrCat(version.major, ".", version.minor, ".", version.patch);
}

Buffer Place::BufferIn(const KernelArgs& args) const {
  if (area == Area::kScratch) return args.scratch + index;
  return (area == Area::kInput ? args.inputs : args.outputs)[index];
}

float* Place::In(const KernelArgs& args) const { return HostAddress<float>(BufferIn(args)); }

Sequence::Sequence(int threads) : threads_(threads), stream_(Engine()) {}

std::unique_ptr<Kernel> Sequence::Build(std::string_view name, const KernelSpec& spec, int threads,
                                        const std::function<void(Sequence&)>& plan) {
  if (!SuitsBf16Products(spec)) {
    for (const TensorDesc& input : spec.inputs) RequireF32(name, input);
    for (const TensorDesc& output : spec.outputs) RequireF32(name, output);
  }
  const TeamSize team(threads);
  try {
    std::unique_ptr<Sequence> sequence(new Sequence(threads));
    plan(*sequence);
    return sequence;
  } catch (const dnnl::error& error) {
    throw Failure("oneDNN cannot prepare a ", name, " of ", ToString(spec.inputs[0].shape), ": ",
                  error.what());
  }
}

const dnnl::engine& Sequence::Engine() {
  // Never destroyed, so that kernels may outlive main.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::primitive_attr Sequence::Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // Otherwise an environment variable could lower the precision.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

Place Sequence::Reserve(int64_t bytes) {
  const Place place = {Place::Area::kScratch, reserved_bytes_};
  reserved_bytes_ += RoundUp(bytes, kBufferAlignment);
  return place;
}

void Sequence::Add(std::function<void(const KernelArgs&)> step) {
  steps_.push_back(std::move(step));
}

void Sequence::Add(const dnnl::primitive_desc_base& primitive,
                   const std::vector<Binding>& bindings) {
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
  const auto declare = [&](int argument) {
    const dnnl::memory::desc desc = primitive.query_md(dnnl::query::exec_arg_md, argument);
    arguments.push_back({argument, memories.emplace_back(desc, Engine(), nullptr).get()});
  };
  for (const Binding& binding : bindings) declare(binding.argument);
  declare(DNNL_ARG_SCRATCHPAD);
  step_bytes_ = std::max(step_bytes_, static_cast<int64_t>(primitive.scratchpad_desc().get_size()));
  Add([this, bindings, memories, arguments,
       code = dnnl::primitive(primitive.get())](const KernelArgs& args) {
    for (size_t i = 0; i < bindings.size(); ++i) {
      memories[i].set_data_handle(bindings[i].place.In(args));
    }
    memories.back().set_data_handle(HostAddress(StepScratch(args)));
    // The C++ call would build its list of arguments on the heap.
    const dnnl_status_t status = dnnl_primitive_execute(
        code.get(), stream_.get(), static_cast<int>(arguments.size()), arguments.data());
    if (status != dnnl_success) throw Failure("oneDNN failed with status ", status);
  });
}

void Sequence::Add(std::unique_ptr<Kernel> kernel) {
  step_bytes_ = std::max(step_bytes_, kernel->scratch_bytes());
  Add([this, code = std::shared_ptr(std::move(kernel))](const KernelArgs& args) {
    code->Enqueue(*host_stream_, {args.inputs, args.outputs, StepScratch(args)});
  });
}

void Sequence::Add(std::unique_ptr<Kernel> kernel, Place input, Place output) {
  step_bytes_ = std::max(step_bytes_, kernel->scratch_bytes());
  Add([this, input, output, code = std::shared_ptr(std::move(kernel))](const KernelArgs& args) {
    const Buffer from = input.BufferIn(args);
    const Buffer to = output.BufferIn(args);
    code->Enqueue(*host_stream_, {{&from, 1}, {&to, 1}, StepScratch(args)});
  });
}

void Sequence::AddReorder(Place from, const dnnl::memory::desc& from_desc, Place to,
                          const dnnl::memory::desc& to_desc) {
  Add(dnnl::reorder::primitive_desc(Engine(), from_desc, Engine(), to_desc, Attributes()),
      {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

void Sequence::AddZeros(Place place, const TensorDesc& dense) {
  Add([place, count = dense.elements()](const KernelArgs& args) {
    std::fill_n(place.In(args), count, 0.0F);
  });
}

void Sequence::AddCopy(Place input, const TensorDesc& from, const TensorDesc& y) {
  Add(Prepare(kernel::Copy{}, {kernel::Copy{}, {from}, {y}}, threads_), input, Output(0));
}

void Sequence::Enqueue(Stream& stream, const KernelArgs& args) {
  const TeamSize team(threads_);
  host_stream_ = &stream;
  for (const auto& step : steps_) step(args);
}

bool PlanZerosIfEmpty(const KernelSpec& spec, Sequence& steps) {
  const auto empty = [](const TensorDesc& desc) { return desc.elements() == 0; };
  if (std::none_of(spec.inputs.begin(), spec.inputs.end(), empty) &&
      std::none_of(spec.outputs.begin(), spec.outputs.end(), empty)) {
    return false;
  }
  for (int64_t i = 0; i < std::ssize(spec.outputs); ++i) steps.AddZeros(Output(i), spec.outputs[i]);
  return true;
}

}  // namespace lockstep::cpu
