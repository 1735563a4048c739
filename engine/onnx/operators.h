#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <type_traits>

#include "engine/onnx/call.h"

namespace lockstep {

// One of ONNX's operators, written with our ops.
struct OnnxOperator {
  std::function<Tensors(const OnnxCall&)> run;
  // A bit for each input whose values settle shapes, so that no parameter can stand there.
  uint32_t known_inputs = 0;
  bool gives_sequence = false;  // Its results are then one output.
};

template <typename... Positions>
constexpr uint32_t KnownAt(Positions... positions) {
  return ((1U << positions) | ...);
}

class OnnxOperators {
 public:
  // Null if there is none.
  static const OnnxOperator* Find(const onnx::Node& node);
  static const std::map<std::string, OnnxOperator>& All();

  // `run` returns a tensor, or several.
  template <typename Run>
  OnnxOperator& Add(const char* name, Run run, uint32_t known_inputs = 0) {
    return table_[name] = {[run](const OnnxCall& call) { return Tensors{run(call)}; },
                           known_inputs};
  }

 private:
  std::map<std::string, OnnxOperator> table_;
};

void AddElementwiseOperators(OnnxOperators& table);
void AddIndexOperators(OnnxOperators& table);
void AddLayerOperators(OnnxOperators& table);
void AddRecurrentOperators(OnnxOperators& table);
void AddReductionOperators(OnnxOperators& table);
void AddShapeOperators(OnnxOperators& table);
Tensor OnnxEinsum(const OnnxCall& call);
Tensor OnnxResize(const OnnxCall& call);

}  // namespace lockstep
