#include "tests/probe/onnx_cases.h"

#include <bit>
#include <iostream>

#include "engine/formats/json.h"
#include "engine/nn/binding.h"
#include "engine/onnx/arrays.h"
#include "engine/onnx/onnx_module.h"
#include "engine/onnx/operators.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/passes/recognize.h"
#include "engine/testing/tensors.h"

namespace lockstep {
namespace {

Graph TraceOutputs(OnnxModule& module) {
  Trace trace;
  const TraceBinding binding(module, trace);
  const RandomScope random(Full(RandomScope::KeyType(), 0));
  for (int i = 0; const Tensor& output : module.AllOutputs())
    trace.Output(absl::StrCat("$", i++), output);
  MaskKinds masks;
  return Recognize(trace.Finish(), masks);
}

// Values are the bits of doubles, since JSON has no NaN. A file whose name says so runs as in
// training.
nlohmann::json OutputsOf(const std::string& path) {
  const auto file = std::make_shared<const TrainableGraph>(AssignRoles(onnx::ReadGraph(path)));
  OnnxModule module(file);
  module.SetTraining(path.ends_with("training_mode.onnx"));
  const Graph graph = TraceOutputs(module);
  NamedTensors state;
  for (const auto& [name, variable] : module.Variables())
    state[name] = Tensor(variable->type, onnx::ValuesOf(file->initializers.at(name)));
  const NamedValues results = RunGraph(graph, state);
  nlohmann::json outputs = nlohmann::json::array();
  for (const auto& [name, value] : graph.outputs) {
    std::vector<int64_t> bits;
    for (double number : results.at(name)) bits.push_back(std::bit_cast<int64_t>(number));
    const auto& [dtype, shape] = graph.type(value);
    outputs.push_back({{"dtype", NameOf(dtype)}, {"shape", shape}, {"bits", bits}});
  }
  return outputs;
}

}  // namespace

void RunOnnxCases(const std::vector<std::string>& paths) {
  const TestDevice device("cpu");
  for (const auto& [name, op] : OnnxOperators::All()) {
    if (paths.empty()) std::cout << name << '\n';
  }
  for (const std::string& path : paths) {
    try {
      std::cout << OutputsOf(path) << '\n';
    } catch (const Error& error) {
      std::cout << nlohmann::json(error.what()) << '\n';
    }
  }
}

}  // namespace lockstep
