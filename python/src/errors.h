#pragma once

#include <string_view>

#include "absl/strings/str_cat.h"
#include "nanobind/nanobind.h"

namespace lockstep::python {

namespace nb = nanobind;

// Adds lockstep.Error and lockstep.TraceError, and translates the engine's errors.
void BindErrors(nb::module_& module);

// Throws a Python exception, such as PyExc_IndexError.
template <typename... Parts>
[[noreturn]] void Raise(PyObject* type, const Parts&... parts) {
  PyErr_SetString(type, absl::StrCat(parts...).c_str());
  throw nb::python_error();
}

// Throws lockstep.TraceError, with the user's file and line in front.
[[noreturn]] void RaiseTraceError(std::string_view problem);

}  // namespace lockstep::python
