// ONNX files, from their bytes to a traced forward pass.
#include "engine/nn/binding.h"
#include "engine/onnx/onnx_file.h"
#include "engine/onnx/operators.h"
#include "engine/ops/random.h"
#include "engine/passes/recognize.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

// The operator reads the input, then a weight; or, for a negative count, a list in the weight's
// place.
std::string ModelAround(const std::string& op, int inputs) {
  onnx::Model model;
  model.add_opset_import()->set_version(20);
  onnx::Graph& graph = *model.mutable_graph();
  graph.add_input()->set_name("x");
  graph.mutable_input(0)->mutable_type()->mutable_tensor_type()->set_elem_type(onnx::Tensor::FLOAT);
  graph.add_output()->set_name("y");
  onnx::Tensor& weight = *graph.add_initializer();
  weight.set_name("w");
  weight.set_data_type(onnx::Tensor::FLOAT);
  for (const int size : {2, 2, 2, 2}) weight.add_dims(size);
  weight.set_raw_data(std::string(64, '\0'));
  onnx::Tensor& list = *graph.add_initializer();
  list.set_name("l");
  list.set_data_type(onnx::Tensor::INT64);
  list.add_dims(1);
  list.add_int64_data(1);
  onnx::Node& node = *graph.add_node();
  node.set_op_type(op);
  node.add_output("y");
  for (int i = 0; i < std::abs(inputs); ++i)
    node.add_input(i == 0 ? "x" : (inputs < 0 ? "l" : "w"));
  for (const char* name : {"axis", "to", "blocksize", "num_groups"}) {
    node.add_attribute()->set_name(name);
    node.mutable_attribute()->rbegin()->set_i(1);
  }
  onnx::Attribute& window = *node.add_attribute();
  window.set_name("kernel_shape");
  for (const int size : {1, 2}) window.add_ints(size);
  return model.SerializeAsString();
}

bool TracesOnnx(std::string_view input) {
  return Accepted([&] {
    const std::unique_ptr<Module> module = OpenOnnxModel(ScratchFile("model.onnx", input))->Build();
    Trace trace;
    const TraceBinding binding(*module, trace);
    const RandomScope random(trace.Input("$key", RandomScope::KeyType()));
    trace.Output("$y", module->Run({{"x", trace.Input("$x", {DType::kF32, {2, 2, 2, 2}})}}));
    MaskKinds masks;
    Recognize(trace.Finish(), masks);
  });
}

}  // namespace

Target OnnxTarget() {
  Target target = {"onnx", {}, TracesOnnx};
  for (const auto& [name, op] : OnnxOperators::All()) {
    for (const int inputs : {-3, 3, -2, 2, 1}) {
      if (!TracesOnnx(ModelAround(name, inputs))) continue;
      target.seeds.push_back(ModelAround(name, inputs));
      break;
    }
  }
  return target;
}

}  // namespace lockstep::fuzz
