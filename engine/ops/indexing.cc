// Rearrangements by tensors of indices, all as gathers and scatters of rows.
#include "engine/ops/indexing.h"

#include <bit>
#include <cmath>

#include "engine/ops/composed.h"
#include "engine/ops/definition.h"

namespace lockstep {
namespace {

Tensor FromTheFront(const Tensor& indices, int64_t size) {
  if (IsFloat(indices.dtype()) || indices.dtype() == DType::kBool)
    throw BadInput("indices must be integers, not ", ToString(indices.type()));
  const Tensor wide = Cast(indices, std::max(indices.dtype(), DType::kI32));
  return Where(Less(wide, 0), wide + static_cast<double>(size), wide);
}

// Of the matrix whose rows are x's leading axes. They are negative where an index is out of range.
Tensor RowsNamedBy(const Tensor& x, const Tensors& indices) {
  if (indices.empty() || std::ssize(indices) > x.rank())
    throw BadInput(ToString(x.type()), " cannot take ", indices.size(), " indices");
  Tensor rows = FromTheFront(indices[0], x.size(0));
  for (int64_t axis = 1; axis < std::ssize(indices); ++axis) {
    const auto size = static_cast<double>(x.size(axis));
    const Tensor index = FromTheFront(indices[axis], x.size(axis));
    rows =
        Where(LessEqual(0, index) * Less(index, size), Cast(rows, DType::kI64) * size + index, -1);
  }
  return rows;
}

// The kernels take only floats, and not every device has f64. So an integer goes through them as
// the f32s that it is the sum of. `move` must not add one element to another.
template <typename Move>
Tensor MovedExactly(const Tensor& x, const Move& move) {
  if (IsFloat(x.dtype())) return move(x);
  constexpr int kBitsEach = 24;
  Tensor rest = Cast(x, DType::kI64);
  Tensor moved;
  for (int bits = 0; bits < 8 * SizeOf(x.dtype()); bits += kBitsEach) {
    const Tensor part = Cast(rest, DType::kF32);
    const Tensor arrived = Cast(move(part), DType::kI64);
    moved = moved.defined() ? moved + arrived : arrived;
    if (bits + kBitsEach < 8 * SizeOf(x.dtype())) rest = rest - Cast(part, DType::kI64);
  }
  return Cast(moved, x.dtype());
}

// Digit by digit, in a base so small that f32 is exact even if every row goes to one place.
Tensor ScatterAddDigits(const Tensor& rows, const Tensor& indices, int64_t count, int64_t bits) {
  const int digit_bits = std::max(24 - static_cast<int>(std::bit_width<uint64_t>(rows.size(0))), 1);
  const Tensor base = Full({DType::kI64, {}}, std::ldexp(1, digit_bits));
  Tensor rest = rows;
  Tensor sums = Full({DType::kI64, {count, rows.size(1)}}, 0);
  for (int place = 0; place < bits; place += digit_bits) {
    const Tensor higher = TruncDivide(rest, base);
    const Tensor digits = Cast(rest - higher * base, DType::kF32);
    sums = sums + Cast(ScatterAdd(digits, indices, count), DType::kI64) * std::ldexp(1, place);
    rest = higher;
  }
  return sums;
}

// One node however many digits it takes, as is_last is. "bits" bounds the rows' magnitudes.
const OpDef& kScatterAddIntegers = RegisterOp({
    .name = "scatter_add_integers",
    .inputs = {2},
    .infer = [](const OpCall& call) -> Types {
      const TensorType& rows = call.inputs[0];
      Expect(call,
             rows.dtype == DType::kI64 && rows.shape.size() == 2 &&
                 IsIndexVector(call.inputs[1], rows.shape[0]) && call.attributes.Int("bits") < 64,
             "a matrix of integers and an index for each row");
      return {{DType::kI64, {call.attributes.Int("rows"), rows.shape[1]}}};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      return {ScatterAddDigits(in[0], in[1], attributes.Int("rows"), attributes.Int("bits"))};
    },
});

Tensor ScatterAddExactly(const Tensor& rows, const Tensor& indices, int64_t count) {
  if (IsFloat(rows.dtype())) return ScatterAdd(rows, indices, count);
  return Apply(kScatterAddIntegers, {Cast(rows, DType::kI64), indices},
               {{"rows", count}, {"bits", std::min<int64_t>(8 * SizeOf(rows.dtype()), 63)}})[0];
}

Shape IndexedShape(const Tensor& x, const Tensors& indices, const Tensor& rows) {
  Shape shape = rows.shape();
  shape.insert(shape.end(), x.shape().begin() + std::ssize(indices), x.shape().end());
  return shape;
}

struct Writes {
  Tensor table;
  Tensor rows;    // A vector.
  Tensor values;  // A row for each.
};

Writes WritesOf(const Tensor& x, const Tensors& indices, const Tensor& values) {
  const Tensor rows = RowsNamedBy(x, indices);
  const Tensor all = BroadcastTo(Cast(values, x.dtype()), IndexedShape(x, indices, rows));
  return {ToMatrix(x, std::ssize(indices)), Reshape(rows, {rows.elements()}),
          ToMatrix(all, rows.rank())};
}

// A column: whether no later index names the same row. Bit by bit of their positions, an index
// drops out if a rival has a bit that it lacks.
Tensor IsLastOfItsRow(const Tensor& rows, int64_t count) {
  const int64_t writes = rows.size(0);
  Tensor position = Unsqueeze(Iota(DType::kI64, writes), 1);
  Tensor stays = Full({DType::kBool, {writes, 1}}, 1);
  for (uint64_t bit = std::bit_floor<uint64_t>(writes); bit > 0; bit /= 2) {
    const Tensor has = LessEqual(static_cast<double>(bit), position);
    position = Where(has, position - static_cast<double>(bit), position);
    const Tensor rivals = Gather(ScatterAdd(Cast(stays * has, DType::kF32), rows, count), rows);
    stays = stays * Maximum(has, Equal(rivals, 0));
  }
  return stays;
}

// One node however many rounds it takes, so that graphs for two batch sizes have the same nodes.
const OpDef& kIsLast = RegisterOp({
    .name = "is_last",
    .infer = [](const OpCall& call) -> Types {
      const int64_t writes = NumElements(call.inputs[0].shape);
      Expect(call, IsIndexVector(call.inputs[0], writes) && call.attributes.Int("rows") >= 0,
             "indices");
      return {{DType::kBool, {writes, 1}}};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      return {IsLastOfItsRow(in[0], attributes.Int("rows"))};
    },
});

}  // namespace

Tensor Index(const Tensor& x, const Tensors& indices) {
  const Tensor rows = RowsNamedBy(x, indices);
  const Tensor found = MovedExactly(ToMatrix(x, std::ssize(indices)),
                                    [&](const Tensor& table) { return Gather(table, rows); });
  return Reshape(found, IndexedShape(x, indices, rows));
}

Tensor Take(const Tensor& x, int64_t axis, const Tensor& indices) {
  axis = x.Axis(axis);
  const Tensor found = Index(MoveAxis(x, axis, 0), {indices});
  Axes order;
  for (int64_t i = 0; i < found.rank(); ++i) {
    const bool is_chosen = i >= axis && i < axis + indices.rank();
    order.push_back(i < axis ? indices.rank() + i : i - (is_chosen ? axis : 0));
  }
  return Permute(found, order);
}

Tensors IndicesAlong(const Tensor& indices, int64_t axis) {
  Tensors all;
  for (int64_t i = 0; i < indices.rank(); ++i) {
    Shape shape(indices.rank(), 1);
    shape[i] = indices.size(i);
    all.push_back(i == indices.Axis(axis) ? indices : Reshape(Iota(DType::kI64, shape[i]), shape));
  }
  return all;
}

Tensor TakeAlong(const Tensor& x, int64_t axis, const Tensor& indices) {
  bool fits = indices.rank() == x.rank();
  for (int64_t i = 0; i < x.rank() && fits; ++i)
    fits = i == x.Axis(axis) || indices.size(i) <= x.size(i);
  if (!fits || x.rank() == 0)
    throw BadInput("the indices ", ToString(indices.shape()), " do not fit ", ToString(x.type()));
  return Index(x, IndicesAlong(indices, axis));
}

Tensor IndexAdd(const Tensor& x, const Tensors& indices, const Tensor& values) {
  const auto [table, rows, added] = WritesOf(x, indices, values);
  return Cast(Reshape(table + ScatterAddExactly(added, rows, table.size(0)), x.shape()), x.dtype());
}

Tensor IndexPut(const Tensor& x, const Tensors& indices, const Tensor& values) {
  const auto [table, rows, put] = WritesOf(x, indices, values);
  const int64_t count = table.size(0);
  const Tensor stays = Apply(kIsLast, {rows}, {{"rows", count}})[0];
  const auto scatter = [&](const Tensor& part) { return ScatterAdd(part, rows, count); };
  const Tensor result =
      Where(scatter(Cast(stays, DType::kF32)), MovedExactly(Where(stays, put, 0), scatter), table);
  return Reshape(result, x.shape());
}

}  // namespace lockstep
