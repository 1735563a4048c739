#pragma once

#include <vector>

#include "engine/nn/module.h"
#include "engine/tensor/trace.h"

namespace lockstep {

// While it lives, a module's variables are the trace's inputs of the same names.
class TraceBinding {
 public:
  TraceBinding(Module& module, Trace& trace);
  TraceBinding(const TraceBinding&) = delete;
  TraceBinding& operator=(const TraceBinding&) = delete;
  ~TraceBinding();

  // Makes each variable that has been written in place an output of the trace.
  void OutputWrites();

 private:
  Trace& trace_;
  std::vector<NamedVariable> variables_;
  Tensors saved_;
};

}  // namespace lockstep
