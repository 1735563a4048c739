#include "kernels/plugins.h"
#include "nanobind/stl/string.h"
#include "python/src/devices.h"
#include "python/src/errors.h"
#include "python/src/variable.h"

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace lockstep::python;
  // A user's tensors may well live until the interpreter exits.
  nb::set_leak_warnings(false);
  BindErrors(module);
  BindTensor(module);
  BindViews(module);
  BindArithmetic(module);
  BindOps(module);
  BindMoves(module);
  BindLayers(module);
  BindAutograd(module);
  BindExchange(module);
  BindTracing(module);
  module.def("get_num_threads", CpuThreads, "The most threads that one op on the CPU uses.");
  module.def("set_num_threads", SetCpuThreads,
             "Sets the most threads that one op on the CPU uses.");
  module.def("reset_after_fork", ResetCpuAfterFork);
  module.def("set_plugin_folder", lockstep::SetPluginFolder);
}
