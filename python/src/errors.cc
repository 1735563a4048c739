#include "python/src/errors.h"

#include <exception>
#include <string>

#include "kernels/base/error.h"

namespace lockstep::python {
namespace {

PyObject* error_type = nullptr;
PyObject* trace_error_type = nullptr;

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const bool no_room = std::string_view(error.what()).find("out of memory") != std::string::npos;
    const bool bad_input = error.kind() == ErrorKind::kBadInput;
    PyErr_Format(bad_input ? error_type : (no_room ? PyExc_MemoryError : PyExc_RuntimeError), "%s",
                 error.what());
  }
}

}  // namespace

void BindErrors(nb::module_& module) {
  // PyTorch's users catch the first, and NumPy's the second.
  const nb::tuple bases =
      nb::make_tuple(nb::handle(PyExc_RuntimeError), nb::handle(PyExc_ValueError));
  error_type = PyErr_NewExceptionWithDoc("lockstep.Error",
                                         "Operands that do not fit, or a call that is not allowed.",
                                         bases.ptr(), nullptr);
  trace_error_type = PyErr_NewExceptionWithDoc(
      "lockstep.TraceError", "Code that cannot be traced. The message names its line.", error_type,
      nullptr);
  module.attr("Error") = nb::handle(error_type);
  module.attr("TraceError") = nb::handle(trace_error_type);
  nb::register_exception_translator(TranslateError);
}

void RaiseTraceError(std::string_view problem) {
  const nb::str line(nb::module_::import_("lockstep._frames").attr("user_line")());
  PyErr_Format(trace_error_type, "%U: %s", line.ptr(), std::string(problem).c_str());
  throw nb::python_error();
}

}  // namespace lockstep::python
