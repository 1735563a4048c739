// Walks of the tape, steps whose gradient is Python's, and what a thread's ops run under.
#include "engine/autograd/gradients.h"
#include "engine/tensor/context.h"
#include "engine/tensor/tape.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "python/src/devices.h"
#include "python/src/errors.h"
#include "python/src/variable.h"

namespace lockstep::python {
namespace {

using Variables = std::vector<Variable>;
using MaybeVariables = std::vector<std::optional<Variable>>;

Tensors ValuesOf(const Variables& variables) {
  const NoGrad recorded(false);
  Tensors values;
  values.reserve(variables.size());
  for (const Variable& variable : variables) values.push_back(variable.operand());
  return values;
}

MaybeVariables Grad(const Variables& outputs, const Variables& seeds, const Variables& inputs,
                    bool retain, bool record) {
  const DeviceScope on_device(Cpu());
  const NoGrad no_grad(!record);
  MaybeVariables results;
  // One tensor may be several gradients, or a seed, or repeat its elements.
  for (const Tensor& found :
       Gradients(ValuesOf(outputs), ValuesOf(seeds), ValuesOf(inputs), {!retain, record})) {
    results.push_back(found.defined() ? std::optional(Variable(Clone(found))) : std::nullopt);
  }
  return results;
}

// `backward` takes the outputs' gradients, and returns a gradient or None for each input.
Variables RecordStep(const Variables& inputs, const Variables& results,
                     const nb::callable& backward) {
  const Tensors sources = ValuesOf(inputs);
  Types types;
  for (const Tensor& source : sources) types.push_back(source.type());
  Tensors outputs;
  for (const Variable& result : results) outputs.push_back(Detached(DataOf(result)));
  if (outputs.empty()) return {};
  RecordOnTape(
      [backward, types](const GradientArgs& g) {
        const auto returned = nb::cast<MaybeVariables>(
            backward(Variables(g.output_grads.begin(), g.output_grads.end())));
        Tensors gradients(types.size());
        for (size_t i = 0; i < types.size(); ++i) {
          if (!returned.at(i)) continue;
          gradients[i] = DataOf(*returned[i]);
          if (gradients[i].type() == types[i]) continue;
          throw BadInput(ToString(gradients[i].type()), " is no gradient of ", ToString(types[i]));
        }
        return gradients;
      },
      sources, outputs);
  return Variables(outputs.begin(), outputs.end());
}

}  // namespace

void BindAutograd(nb::module_& module) {
  module.def("backward",
             [](const Variables& outputs, const Variables& seeds, bool retain, bool record) {
               const DeviceScope on_device(Cpu());
               Backward(ValuesOf(outputs), ValuesOf(seeds), {!retain, record});
             });
  module.def("grad", Grad);
  module.def("record_step", RecordStep);
  module.def("is_tracing", [] { return Trace::Current() != nullptr; });
  module.def("refuse_trace", [](const std::string& problem) { RaiseTraceError(problem); });
  module.def("is_grad_enabled", [] { return !NoGrad::Active(); });
  module.def("set_grad_enabled", [](bool enabled) { NoGrad::Set(!enabled); });
  module.def("name_scope", [] { return NameScope::Current(); });
  module.def("set_name_scope", [](std::string path) {
    std::string before = NameScope::Current();
    NameScope::Set(std::move(path));
    return before;
  });
}

}  // namespace lockstep::python
