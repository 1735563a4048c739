// Cases for the kernels that map, reduce, move and draw elements.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/testing/generators.h"
#include "kernels/testing/random_expr.h"

namespace lockstep::kernel_testing {
namespace {

// Adds the inputs of an expression to `test`, and returns their types.
std::vector<DType> AddExprInputs(Dice& dice, int64_t count, const Shape& shape, Case& test) {
  const bool mixed = dice.OneIn(2);
  const bool awkward = dice.OneIn(3);
  const bool row_major = dice.OneIn(4);
  std::vector<DType> types(count, DType::kF32);
  for (DType& dtype : types) {
    if (mixed) dtype = dice.AnyType();
    const TensorDesc layout =
        row_major ? TensorDesc::RowMajor(dtype, shape) : dice.InputLayout(dtype, shape);
    test.inputs.push_back(awkward ? AwkwardValues(dice, layout) : Values(dice, layout));
  }
  return types;
}

Output ResultOf(const RandomExpr& random, int instruction, const Shape& shape) {
  Output output = Exact(random.expr.code[instruction].dtype, shape);
  if (!random.exact[instruction]) output.tolerance = {.relative = 1e-5, .magnitude = 0.2};
  return output;
}

// Of every finite element that `expr` gives.
double LargestMagnitude(const Expr& expr, const std::vector<HostTensor>& inputs) {
  const Shape& shape = inputs[0].desc.shape;
  const std::vector<HostTensor> terms =
      RunReference(kernel::Elementwise{expr}, inputs, {TensorDesc::RowMajor(DType::kF64, shape)});
  double largest = 0;
  for (int64_t i = 0; i < NumElements(shape); ++i) {
    const double term = LoadElement(DType::kF64, terms[0].bytes.data(), i);
    if (std::isfinite(term)) largest = std::max(largest, std::abs(term));
  }
  return largest;
}

// Any bits at all, such as NaNs with payloads and integers that no double holds.
HostTensor RawBits(Dice& dice, const TensorDesc& layout) {
  if (layout.dtype == DType::kBool) return Values(dice, layout);
  HostTensor tensor(layout);
  for (std::byte& byte : tensor.bytes) byte = static_cast<std::byte>(dice.Bits());
  return tensor;
}

}  // namespace

Case ElementwiseCase(Dice& dice) {
  Case test;
  const Shape shape = dice.AnyShape(dice.Between(0, 5), kMostElements);
  const std::vector<DType> types = AddExprInputs(dice, dice.Between(0, 4), shape, test);
  const RandomExpr random = MakeRandomExpr(dice, types, /*most_steps=*/12, dice.Between(1, 4));
  test.op = kernel::Elementwise{random.expr};
  for (int result : random.expr.results) {
    Output output = ResultOf(random, result, shape);
    MaybeChooseLayout(dice, output);
    const size_t twin = test.outputs.size();
    if (twin < types.size() && types[twin] == output.desc.dtype &&
        test.inputs[twin].desc.IsDense() && dice.OneIn(2)) {
      output = {test.inputs[twin].desc, output.tolerance, /*keep_layout=*/true, twin};
    }
    test.outputs.push_back(output);
  }
  return test;
}

Case ReduceCase(Dice& dice) {
  Case test;
  const Shape shape = dice.AnyShape(dice.Between(0, 4), kMostElements);
  const std::vector<DType> types = AddExprInputs(dice, dice.Between(1, 2), shape, test);
  RandomExpr random = MakeRandomExpr(dice, types, /*most_steps=*/3, /*results=*/1);
  int& result = random.expr.results[0];
  const bool sum = !dice.OneIn(3);
  const double term = sum ? LargestMagnitude(random.expr, test.inputs) : 0;
  if (term > 1e9) {  // Whether such a sum overflows would depend on its order.
    result = random.expr.Add(ExprOp::kIsFinite, DType::kBool, {0});
    random.exact.push_back(true);
  }
  if (sum && !IsFloat(random.expr.code[result].dtype)) {
    result = random.expr.Add(ExprOp::kCast, DType::kI64, {result});
    random.exact.push_back(true);
  }
  Shape reduced = shape;
  int64_t terms = 1;
  for (int64_t& size : reduced) terms *= dice.OneIn(2) ? std::exchange(size, 1) : 1;
  Output output = ResultOf(random, result, reduced);
  if (sum && IsFloat(output.desc.dtype)) {
    output.tolerance = Rounded(reduced, terms, std::max(term, 1.0)).tolerance;
  }
  test.op = kernel::Reduce{sum ? kernel::Reduction::kSum : kernel::Reduction::kMax, random.expr};
  test.outputs = {output};
  return test;
}

Case ArgMaxCase(Dice& dice) {
  Shape shape = dice.AnyShape(dice.Between(1, 4), kMostElements);
  const auto axis = static_cast<int>(dice.Between(0, std::ssize(shape) - 1));
  const TensorDesc layout = dice.InputLayout(dice.OneIn(3) ? dice.AnyType() : DType::kF32, shape);
  shape[axis] = 1;
  return {kernel::ArgMax{axis},
          {dice.OneIn(2) ? AwkwardValues(dice, layout) : Values(dice, layout)},
          {Exact(DType::kI64, shape)}};
}

Case CopyCase(Dice& dice) {
  const DType dtype = dice.OneIn(2) ? dice.AnyType() : DType::kF32;
  const Shape shape = dice.AnyShape(dice.Between(0, 5), kMostElements);
  const int axis = shape.empty() ? 0 : static_cast<int>(dice.Between(0, std::ssize(shape) - 1));
  Case test = {kernel::Copy{axis}, {}, {Exact(dtype, shape)}};
  MaybeChooseLayout(dice, test.outputs[0]);
  Shape rest = shape;
  while (!shape.empty() && dice.OneIn(2)) {
    Shape part = shape;
    part[axis] = dice.Between(0, rest[axis]);
    rest[axis] -= part[axis];
    test.inputs.push_back(RawBits(dice, dice.InputLayout(dtype, part)));
  }
  test.inputs.push_back(RawBits(dice, dice.InputLayout(dtype, rest)));
  return test;
}

Case GatherCase(Dice& dice) {
  const DType dtype = dice.OneIn(3) ? dice.AnyType() : DType::kF32;
  const Shape rows = dice.AnyShape(2, kMostElements);
  const int64_t vocabulary = dice.OneIn(10) ? 0 : dice.Size(rows[1] > 1000 ? 4 : 100);
  return {kernel::Gather{},
          {Values(dice, dice.InputLayout(dtype, {vocabulary, rows[1]})),
           Indices(dice, rows[0], vocabulary)},
          {Exact(dtype, rows)}};
}

Case ScatterAddCase(Dice& dice) {
  Shape rows = dice.AnyShape(2, kMostElements);
  rows[0] = std::min<int64_t>(rows[0], 300);  // Rounding grows with a sum that must be in order.
  const int64_t vocabulary = dice.OneIn(10) ? 0 : dice.Size(rows[1] > 1000 ? 4 : 100);
  return {kernel::ScatterAdd{},
          {Floats(dice, rows), Indices(dice, rows[0], vocabulary)},
          {Rounded({vocabulary, rows[1]}, rows[0])}};
}

Case RandomCase(Dice& dice) {
  const Shape shape = dice.AnyShape(dice.Between(0, 4), kMostElements);
  Shape whole = shape;
  for (int64_t& size : whole) size += dice.OneIn(3) ? dice.Between(1, 5) : 0;
  const kernel::Random op = {.stream = static_cast<uint32_t>(dice.Bits()),
                             .offset = dice.Among<int64_t>({0, 0, 1, 6, (int64_t{1} << 34) - 7}),
                             .strides = RowMajorStrides(whole)};
  const std::array<int64_t, 3> words = {static_cast<int64_t>(dice.Bits()), dice.Between(0, 1 << 20),
                                        dice.Between(0, 99)};
  HostTensor key(TensorDesc::RowMajor(DType::kI64, {3}));
  std::memcpy(key.bytes.data(), words.data(), sizeof(words));
  return {op, {key.As(dice.Layout(DType::kI64, {3}))}, {Exact(DType::kF32, shape)}};
}

}  // namespace lockstep::kernel_testing
