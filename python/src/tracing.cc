// Saves a Python module as a traced model, and reads the weights that its job ends with.
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/nn/module.h"
#include "engine/portable/traced_file.h"
#include "engine/portable/weights.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/vector.h"
#include "python/src/devices.h"
#include "python/src/variable.h"

namespace lockstep::python {
namespace {

using PythonTensors = std::map<std::string, Variable>;
// The name, the value, and whether it is a parameter.
using PythonState = std::vector<std::tuple<std::string, Variable, bool>>;
// The name, and the type and shape of one sample.
using PythonFields = std::vector<std::tuple<std::string, std::string, Shape>>;

PythonTensors ToPython(const NamedTensors& tensors) {
  PythonTensors all;
  for (const auto& [name, tensor] : tensors) all.emplace(name, Variable(tensor));
  return all;
}

// Its passes are calls of `run(training, state, inputs, targets)`, which returns the result and
// each buffer's last value. The result is the loss if there are targets.
class PythonModule : public Module {
 public:
  PythonModule(const PythonState& state, nb::handle run, bool has_loss)
      : run_(run), has_loss_(has_loss) {
    for (const auto& [name, value, is_parameter] : state) {
      if (is_parameter && value.type().dtype != DType::kF32) {
        throw BadInput("a job trains f32 parameters, but ", name, " is ", ToString(value.type()),
                       ". Call the model's float() first");
      }
      state_[name] = is_parameter ? &AddParameter(name, value.type().shape, nullptr)
                                  : &AddBuffer(name, value.type(), nullptr);
    }
    for (size_t i = 0; const NamedVariable& named : Variables())
      named.variable->value = std::get<Variable>(state[i++]).value();
  }

  Tensor Run(const NamedTensors& inputs) const override { return Call(inputs, Tensor()); }
  Tensor OwnLoss(const NamedTensors& inputs, const Tensor& targets) const override {
    return has_loss_ ? Call(inputs, targets) : Tensor();
  }

 private:
  Tensor Forward(const Tensor& x) const override { return Run({{"", x}}); }

  Tensor Call(const NamedTensors& inputs, const Tensor& targets) const {
    NamedTensors state;
    for (const auto& [name, value] : state_) state[name] = *value;
    const auto [result, buffers] = nb::cast<std::pair<Variable, PythonTensors>>(
        run_(training(), ToPython(state), ToPython(inputs),
             targets.defined() ? nb::cast(Variable(targets)) : nb::none()));
    for (const auto& [name, buffer] : buffers) state.at(name).Assign(buffer.operand());
    return result.operand();
  }

  nb::handle run_;
  bool has_loss_;
  std::map<std::string, const Tensor*> state_;
};

std::vector<Field> FieldsOf(const PythonFields& described) {
  std::vector<Field> fields;
  for (const auto& [name, dtype, shape] : described) {
    const std::optional<DType> parsed = ParseDType(dtype);
    if (!parsed) throw BadInput("the data's ", name, " has the unknown type ", dtype);
    CheckShape(shape);
    fields.push_back({name, {*parsed, shape}});
  }
  return fields;
}

std::string SavePythonModule(const PythonState& state, const PythonFields& inputs,
                             const PythonFields& targets, const nb::callable& run, bool has_loss,
                             const std::string& parent_folder) {
  PythonModule module(state, run, has_loss);
  const DeviceScope device(Cpu());
  return SaveTracedModel(module, {FieldsOf(inputs), FieldsOf(targets)}, nullptr, parent_folder);
}

PythonTensors LoadPythonTensors(const std::string& path) {
  const DeviceScope device(Cpu());
  return ToPython(LoadTensors(path));
}

}  // namespace

void BindTracing(nb::module_& module) {
  module.def("save_traced", SavePythonModule);
  module.def("load_tensors", LoadPythonTensors);
}

}  // namespace lockstep::python
