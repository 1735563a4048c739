#include "engine/nn/binding.h"

#include "engine/tensor/tensor_impl.h"

namespace lockstep {

TraceBinding::TraceBinding(Module& module, Trace& trace)
    : trace_(trace), variables_(module.Variables()) {
  for (const auto& [name, variable] : variables_) {
    saved_.push_back(std::exchange(variable->value, trace.Input(name, variable->type)));
  }
}

TraceBinding::~TraceBinding() {
  for (size_t i = 0; i < variables_.size(); ++i) variables_[i].variable->value = saved_[i];
}

void TraceBinding::OutputWrites() {
  for (const auto& [name, variable] : variables_) {
    if (variable->value.impl().value != trace_.Input(name, variable->type).impl().value) {
      trace_.Output(name, variable->value);
    }
  }
}

}  // namespace lockstep
