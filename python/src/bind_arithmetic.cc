// The operators, with PyTorch's rules for the types of their results.
#include <algorithm>
#include <string>

#include "engine/ops/composed.h"
#include "engine/ops/registry.h"
#include "engine/tensor/context.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"
#include "python/src/arguments.h"
#include "python/src/errors.h"

namespace lockstep::python {
namespace {

// At least one term is a tensor.
using Binary = Tensor (*)(const Term&, const Term&);

template <Tensor (*kOp)(const Operand&, const Operand&)>
Tensor Promoted(const Term& a, const Term& b) {
  const DType dtype = PromotedType(a, b);
  return kOp(a.As(dtype), b.As(dtype));
}

template <Binary kOp>
Tensor Swapped(const Term& a, const Term& b) {
  return kOp(b, a);
}

Tensor AsTensor(const Term& term, DType dtype) {
  return term.tensor.defined() ? Cast(term.tensor, dtype) : Full({dtype, {}}, term.number);
}

template <Tensor (*kOp)(const Tensor&, const Tensor&)>
Tensor OfTensors(const Term& a, const Term& b) {
  const DType dtype = PromotedType(a, b);
  const Tensor divisor = AsTensor(b, dtype);
  if (!IsFloat(dtype) && Trace::Current() == nullptr && Sum(Equal(divisor, 0)).item() > 0) {
    Raise(PyExc_ZeroDivisionError, "an integer is divided by zero");
  }
  return Cast(kOp(AsTensor(a, dtype), divisor), dtype);
}

Tensor Subtract(const Term& a, const Term& b) {
  if (PromotedType(a, b) == DType::kBool) throw BadInput("bools cannot be subtracted. Use ^ or ~");
  return Promoted<(operator-)>(a, b);
}

Tensor Divide(const Term& a, const Term& b) {
  const Tensor quotient = Promoted<(operator/)>(a, b);
  return Cast(quotient, PromotedType(a, b) == DType::kBf16 ? DType::kBf16 : quotient.dtype());
}

Tensor Power(const Term& a, const Term& b) {
  const DType dtype = PromotedType(a, b);
  if (!b.tensor.defined() && b.number == 2) return Square(Cast(a.tensor, dtype));
  if (IsFloat(dtype)) return Cast(Pow(a.As(dtype), b.As(dtype)), dtype);
  if (b.number < 0) throw BadInput("an integer has no negative power. Convert it to a float first");
  return Cast(IntegerPow(AsTensor(a, dtype), AsTensor(b, dtype)), dtype);
}

Tensor MatrixProduct(const Term& a, const Term& b) {
  if (!a.tensor.defined() || !b.tensor.defined())
    throw BadInput("matmul takes no scalar: multiply instead");
  const DType dtype = std::max(a.dtype, b.dtype);
  const DType computed = IsFloat(dtype) ? dtype : DType::kF64;
  const Tensor left = Cast(a.tensor, computed);
  const Tensor right = Cast(b.tensor, computed);
  static const OpDef& matmul = FindOp("matmul");
  const bool plain = left.rank() == 2 && right.rank() == 2;
  return Cast(plain ? Apply(matmul, {left, right})[0] : Matmul(left, right), dtype);
}

// Whether its gradients read its operands, which an in-place form is about to overwrite.
enum class Keeps : bool { kNothing, kOperands };

struct Operator {
  const char* name;
  Binary op;
  const OpDef* pointwise = nullptr;  // The one op that it is for floats of one type, if it is.
  Keeps keeps = Keeps::kOperands;
};

nb::object Operate(Binary op, const Variable& x, nb::handle other, bool reflected) {
  Device& device = x.device();
  const DeviceScope on_device(device);
  const std::optional<Term> term = TermOf(other, device);
  if (!term) return nb::borrow(Py_NotImplemented);
  return nb::cast(Variable(reflected ? op(*term, TermOf(x)) : op(TermOf(x), *term)));
}

nb::object OperateInPlace(const Operator& spec, nb::pointer_and_handle<Variable> self,
                          nb::handle other) {
  const Variable& x = *self.p;
  const DeviceScope on_device(x.device());
  std::optional<Term> term = TermOf(other, x.device());
  if (!term) return nb::borrow(Py_NotImplemented);
  if (spec.pointwise != nullptr && IsFloat(x.type().dtype) &&
      x.UpdateInPlace(*spec.pointwise, term->As(term->dtype))) {
    return nb::borrow(self.h);
  }
  Term own = TermOf(x);
  const bool has_tensor = term->tensor.defined();
  if (spec.keeps == Keeps::kOperands && !NoGrad::Active() &&
      (own.tensor.requires_grad() || (has_tensor && term->tensor.requires_grad()))) {
    if (has_tensor && term->tensor.impl().storage == own.tensor.impl().storage)
      term->tensor = Clone(term->tensor);
    own.tensor = Clone(own.tensor);
  }
  const Tensor result = spec.op(own, *term);
  if (CategoryOf(result.dtype()) > CategoryOf(own.dtype)) {
    throw BadInput("the result, ", ToString(result.type()), ", does not fit into ",
                   ToString(x.type()));
  }
  x.Write(Cast(result, own.dtype));
  return nb::borrow(self.h);
}

Device& DeviceAmong(std::initializer_list<nb::handle> objects) {
  for (const nb::handle object : objects) {
    if (const Variable* variable = AsVariable(object)) return variable->device();
  }
  Raise(PyExc_TypeError, "one of the operands must be a tensor");
}

Variable Choose(const Variable& condition, nb::handle then, nb::handle otherwise) {
  Device& device = condition.device();
  const DeviceScope on_device(device);
  const Term a = RequireTerm(then, device);
  const Term b = RequireTerm(otherwise, device);
  const DType dtype = PromotedType(a, b);
  const Operand first = a.tensor.defined() || b.tensor.defined() ? a.As(dtype) : AsTensor(a, dtype);
  return Variable(Where(condition.operand(), first, b.As(dtype)));
}

}  // namespace

void BindArithmetic(nb::module_& module) {
  auto tensor = nb::borrow<nb::class_<Variable>>(nb::type<Variable>());
  const auto define = [&](const std::string& name, Binary op, bool reflected) {
    tensor.def(
        name.c_str(),
        [=](const Variable& x, nb::handle other) { return Operate(op, x, other, reflected); },
        nb::is_operator());
  };
  for (const Operator& spec : std::initializer_list<Operator>{
           {"add", Promoted<(operator+)>, &FindOp("add"), Keeps::kNothing},
           {"sub", Subtract, &FindOp("sub"), Keeps::kNothing},
           {"mul", Promoted<(operator*)>, &FindOp("mul")},
           {"truediv", Divide, &FindOp("div")},
           {"floordiv", OfTensors<FloorDivide>},
           {"mod", OfTensors<Remainder>},
           {"pow", Power},
           {"matmul", MatrixProduct}}) {
    define(absl::StrCat("__", spec.name, "__"), spec.op, false);
    define(absl::StrCat("__r", spec.name, "__"), spec.op, true);
    if (spec.op == MatrixProduct) continue;
    tensor.def(
        absl::StrCat("__i", spec.name, "__").c_str(),
        [spec](nb::pointer_and_handle<Variable> self, nb::handle other) {
          return OperateInPlace(spec, self, other);
        },
        nb::is_operator());
  }
  define("__eq__", Promoted<Equal>, false);
  define("__ne__", Promoted<NotEqual>, false);
  define("__lt__", Promoted<Less>, false);
  define("__le__", Promoted<LessEqual>, false);
  define("__gt__", Swapped<Promoted<Less>>, false);
  define("__ge__", Swapped<Promoted<LessEqual>>, false);

  for (const Operator& spec :
       std::initializer_list<Operator>{{"maximum", Promoted<Maximum>},
                                       {"minimum", Promoted<Minimum>},
                                       {"trunc_divide", OfTensors<TruncDivide>},
                                       {"fmod", OfTensors<Fmod>}}) {
    module.def(spec.name, [op = spec.op](nb::handle a, nb::handle b) {
      Device& device = DeviceAmong({a, b});
      const DeviceScope on_device(device);
      return Variable(op(RequireTerm(a, device), RequireTerm(b, device)));
    });
  }
  module.def("where", Choose);
}

}  // namespace lockstep::python
