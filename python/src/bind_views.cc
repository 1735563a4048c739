// What shares a tensor's memory: reshaping, permuting, expanding, and indexing without arrays.
#include <algorithm>
#include <numeric>

#include "kernels/base/error.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/vector.h"
#include "python/src/arguments.h"
#include "python/src/errors.h"

namespace lockstep::python {
namespace {

using Kind = ViewStep::Kind;

Variable Reshaped(const Variable& x, nb::handle sizes, bool must_share) {
  Shape shape = IntegersOf(sizes);
  const int64_t elements = NumElements(x.type().shape);
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  CheckShape(shape);
  const int64_t given = NumElements(shape);
  if (open == shape.end() ? given != elements : given == 0 || elements % given != 0) {
    if (open != shape.end()) *open = -1;
    throw BadInput(ToString(x.type()), " cannot take the shape ", ToString(shape));
  }
  if (open != shape.end()) *open = elements / given;
  if (must_share && !x.layout().Reshaped(shape)) {
    throw BadInput("the strides of this ", ToString(x.type()), " allow no view of the shape ",
                   ToString(shape), ". Use reshape");
  }
  return x.View({Kind::kReshape, std::move(shape)});
}

Variable Permuted(const Variable& x, nb::handle order) {
  Axes axes = IntegersOf(order);
  const size_t rank = x.type().shape.size();
  uint64_t seen = 0;
  for (int64_t& axis : axes) seen |= uint64_t{1} << (axis = AxisAmong(axis, rank));
  if (axes.size() != rank || seen != (uint64_t{1} << rank) - 1) {
    throw BadInput(ToString(axes), " does not name each axis of ", ToString(x.type()), " once");
  }
  return x.View({Kind::kPermute, std::move(axes)});
}

Variable Transposed(const Variable& x, int64_t a, int64_t b) {
  Axes axes(x.type().shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[AxisAmong(a, axes.size())], axes[AxisAmong(b, axes.size())]);
  return x.View({Kind::kPermute, std::move(axes)});
}

Variable Reversed(const Variable& x) {
  Axes axes(x.type().shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return x.View({Kind::kPermute, std::move(axes)});
}

Variable Expanded(const Variable& x, nb::handle sizes) {
  Shape shape = IntegersOf(sizes);
  const Shape& own = x.type().shape;
  for (size_t back = 1; back <= std::min(own.size(), shape.size()); ++back) {
    if (shape[shape.size() - back] == -1) shape[shape.size() - back] = own[own.size() - back];
  }
  CheckShape(shape);
  if (BroadcastShapes(own, shape) != shape) {
    throw BadInput(ToString(x.type()), " does not broadcast to ", ToString(shape));
  }
  return x.View({Kind::kExpand, std::move(shape)});
}

Variable Unsqueezed(const Variable& x, int64_t axis) {
  Shape shape = x.type().shape;
  CheckRank(shape.size() + 1);
  shape.insert(shape.begin() + AxisAmong(axis, shape.size() + 1), 1);
  return x.View({Kind::kReshape, std::move(shape)});
}

struct Subscript {
  enum class Kind : uint8_t { kInteger, kSlice, kNewAxis, kEllipsis };

  Kind kind = Kind::kInteger;
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 1;
};

// Nothing if it cannot be a view.
std::optional<Subscript> SubscriptOf(nb::handle item) {
  if (PyLong_CheckExact(item.ptr())) return Subscript{.start = IntegerOf(item)};
  if (item.is_none()) return Subscript{Subscript::Kind::kNewAxis};
  if (item.ptr() == Py_Ellipsis) return Subscript{Subscript::Kind::kEllipsis};
  if (!PySlice_Check(item.ptr())) return std::nullopt;
  Subscript slice = {Subscript::Kind::kSlice};
  if (PySlice_Unpack(item.ptr(), &slice.start, &slice.stop, &slice.step) != 0)
    throw nb::python_error();
  if (slice.step < 0) return std::nullopt;
  return slice;
}

Variable Subscripted(Variable x, std::span<Subscript> subscripts) {
  const auto count = [&](Subscript::Kind kind) {
    return std::ranges::count(subscripts, kind, &Subscript::kind);
  };
  const int64_t rank = std::ssize(x.type().shape);
  const int64_t used = count(Subscript::Kind::kInteger) + count(Subscript::Kind::kSlice);
  if (used > rank) Raise(PyExc_IndexError, "too many indices for ", ToString(x.type()), ": ", used);
  if (count(Subscript::Kind::kEllipsis) > 1)
    Raise(PyExc_IndexError, "an index can have only one ellipsis");
  int64_t axis = 0;
  bool is_new = false;
  for (auto& [kind, start, stop, step] : subscripts) {
    if (kind == Subscript::Kind::kEllipsis) {
      axis += rank - used;
      continue;
    }
    if (kind == Subscript::Kind::kNewAxis) {
      x = Unsqueezed(x, axis++);
      is_new = true;
      continue;
    }
    const int64_t size = x.type().shape[AxisAmong(axis, x.type().shape.size())];
    if (kind == Subscript::Kind::kInteger) {
      if (start < -size || start >= size) {
        Raise(PyExc_IndexError, "index ", start, " is out of range for an axis of size ", size);
      }
      x = x.View({.kind = Kind::kSelect, .axis = axis, .start = start < 0 ? start + size : start});
      is_new = true;
      continue;
    }
    const int64_t taken = PySlice_AdjustIndices(size, &start, &stop, step);
    if (taken != size) {
      x = x.View({Kind::kSlice, {}, axis, start, taken, taken > 1 ? step : 1});
      is_new = true;
    }
    ++axis;
  }
  return is_new ? x : x.View({Kind::kReshape, x.type().shape});
}

// Nothing for an index that makes no view.
std::optional<Variable> ViewAt(const Variable& x, nb::handle index) {
  if (!PyTuple_Check(index.ptr())) {
    std::optional<Subscript> only = SubscriptOf(index);
    if (!only) return std::nullopt;
    return Subscripted(x, {&*only, 1});
  }
  std::vector<Subscript> subscripts;
  for (const nb::handle item : nb::borrow<nb::tuple>(index)) {
    const std::optional<Subscript> subscript = SubscriptOf(item);
    if (!subscript) return std::nullopt;
    subscripts.push_back(*subscript);
  }
  return Subscripted(x, subscripts);
}

nb::object GetItem(nb::handle self, nb::handle index) {
  const Variable* x = AsVariable(self);
  if (x == nullptr) Raise(PyExc_TypeError, "expected a tensor that has been initialized");
  if (std::optional<Variable> view = ViewAt(*x, index)) return nb::cast(std::move(*view));
  if (const Variable* rows = AsVariable(index);
      rows != nullptr && rows->type().dtype == DType::kI64 && &rows->device() == &x->device()) {
    return nb::cast(IndexWith(*x, {*rows}));
  }
  return nb::module_::import_("lockstep._indexing").attr("get_with_arrays")(self, index);
}

}  // namespace

void BindViews(nb::module_& module) {
  nb::borrow<nb::class_<Variable>>(nb::type<Variable>())
      .def_prop_ro("T", Reversed, nb::rv_policy::move, "A view with the axes reversed.")
      .def_prop_ro(
          "mT", [](const Variable& x) { return Transposed(x, -2, -1); }, nb::rv_policy::move)
      .def("__getitem__", GetItem, nb::arg().none());
  module.def("view_at", ViewAt, nb::arg(), nb::arg().none());
  module.def("reshape", Reshaped);
  module.def("permute", Permuted);
  module.def("transpose", Transposed);
  module.def("expand", Expanded);
  module.def("unsqueeze", Unsqueezed);
  module.def("split", [](const Variable& x, int64_t axis, const std::vector<int64_t>& sizes) {
    axis = AxisAmong(axis, x.type().shape.size());
    int64_t left = x.type().shape[axis];
    for (const int64_t size : sizes) left = size < 0 || size > left ? -1 : left - size;
    if (left != 0 || sizes.empty()) {
      throw BadInput("the sizes ", ToString(sizes), " do not make up axis ", axis, " of ",
                     ToString(x.type()));
    }
    return x.Split(axis, sizes);
  });
}

}  // namespace lockstep::python
