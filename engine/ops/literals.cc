// Tensors that a graph holds in itself.
#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/ops/definition.h"
#include "engine/ops/indexing.h"
#include "engine/tensor/trace.h"

namespace lockstep {
namespace {

// "elements" are the integers themselves, or the bits of the floats as doubles. The runtime gives
// it memory of its own, so it needs no kernel.
const OpDef& kLiteral = RegisterOp({
    .name = "literal",
    .inputs = {0},
    .infer = [](const OpCall& call) -> Types {
      const Shape& shape = call.attributes.Ints("shape");
      CheckShape(shape);
      Expect(call, std::ssize(call.attributes.Ints("elements")) == NumElements(shape),
             "a value for each element");
      return {{DTypeOf(call), shape}};
    },
    .composed = [](const Tensors&, const Attributes& attributes) -> Tensors {
      const OpCall call = MakeCall(FindOp("literal"), attributes, {});
      return {Literal(call.outputs[0], LiteralValues(call))};
    },
});

// One node whatever its size, so that graphs for two batch sizes have the same nodes. It is made by
// doubling, so that devices need no kernel for it.
const OpDef& kIota = RegisterOp({
    .name = "iota",
    .inputs = {0},
    .infer = [](const OpCall& call) -> Types {
      return {{DTypeOf(call), {call.attributes.Int("size")}}};
    },
    .composed = [](const Tensors&, const Attributes& attributes) -> Tensors {
      const TensorType type = MakeCall(FindOp("iota"), attributes, {}).outputs[0];
      Tensor counted = Full({type.dtype, {1}}, 0);
      while (counted.size(0) < type.shape[0])
        counted = Concat({counted, counted + static_cast<double>(counted.size(0))}, 0);
      return {Cast(Slice(counted, 0, 0, type.shape[0]), type.dtype)};
    },
});

}  // namespace

Tensor Literal(const TensorType& type, const std::vector<double>& values) {
  if (Trace::Current() == nullptr) return {type, values};
  if (std::ssize(values) > kMostLiteralElements) {
    throw BadInput("a constant of ", ToString(type), " is past the limit of ", kMostLiteralElements,
                   " elements. Make it a buffer of its module");
  }
  std::vector<int64_t> elements(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = RoundTo(type.dtype, values[i]);
    StoreElement(IsFloat(type.dtype) ? DType::kF64 : DType::kI64, elements.data(),
                 static_cast<int64_t>(i), value);
  }
  const auto bits = [](double value) { return std::bit_cast<int64_t>(value); };
  if (std::ssize(values) == NumElements(type.shape) && !values.empty() &&
      std::ranges::all_of(values, [&](double value) { return bits(value) == bits(values[0]); })) {
    return Full(type, values[0]);
  }
  return Apply(kLiteral, {},
               {{"dtype", std::string(NameOf(type.dtype))},
                {"shape", type.shape},
                {"elements", std::move(elements)}})[0];
}

std::vector<double> LiteralValues(const OpCall& call) {
  const std::vector<int64_t>& elements = call.attributes.Ints("elements");
  std::vector<double> values(elements.size());
  std::ranges::transform(elements, values.begin(), [floats = IsFloat(DTypeOf(call))](int64_t bits) {
    return floats ? std::bit_cast<double>(bits) : static_cast<double>(bits);
  });
  return values;
}

Tensor Iota(DType dtype, int64_t size) {
  return Apply(kIota, {}, {{"dtype", std::string(NameOf(dtype))}, {"size", size}})[0];
}

}  // namespace lockstep
