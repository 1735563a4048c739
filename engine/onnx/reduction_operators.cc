// Operators that combine the elements along some axes.
#include "engine/onnx/operators.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"

namespace lockstep {
namespace {

using ReductionFunction = Tensor (*)(const Tensor&, const Axes&, KeepAxes);

KeepAxes KeepOf(const OnnxCall& c) {
  return c.Int("keepdims", 1) != 0 ? KeepAxes::kYes : KeepAxes::kNo;
}

Tensor Reduced(const OnnxCall& c, ReductionFunction reduce) {
  Axes axes = c.List("axes", 1).value_or(Axes());
  if (axes.empty() && c.Int("noop_with_empty_axes", 0) == 0) axes = AxesBetween(0, c[0].rank());
  return Cast(reduce(c[0], axes, KeepOf(c)), c[0].dtype());
}

Tensor PlaceOfExtreme(const OnnxCall& c, Tensor (*find)(const Tensor&, int64_t)) {
  const int64_t axis = c[0].Axis(c.Int("axis", 0));
  const Tensor place = c.Int("select_last_index", 0) != 0
                           ? static_cast<double>(c[0].size(axis) - 1) - find(Flip(c[0], axis), axis)
                           : find(c[0], axis);
  return KeepOf(c) == KeepAxes::kYes ? Unsqueeze(place, axis) : place;
}

// Before opset 13, all the axes from that one on counted as one.
Tensor AlongAxis(const OnnxCall& c, Tensor (*function)(const Tensor&, int64_t)) {
  const int64_t axis = c[0].Axis(c.Int("axis", c.opset < 13 ? 1 : -1));
  if (c.opset >= 13) return function(c[0], axis);
  return Reshape(function(Flatten(c[0], axis, c[0].rank()), axis), c[0].shape());
}

Tensor Hardmax(const Tensor& x, int64_t axis) {
  const Tensor wins = Equal(Unsqueeze(ArgMax(x, axis), -1), Iota(DType::kI64, x.size(axis)));
  return Cast(MoveAxis(wins, -1, axis), x.dtype());
}

Tensor RunningSum(const OnnxCall& c) {
  const auto axis = static_cast<int64_t>(RoundTo(DType::kI32, c.KnownNumber(1)));
  const auto turned = [&](const Tensor& x) { return c.Int("reverse", 0) != 0 ? Flip(x, axis) : x; };
  const int64_t shift = c.Int("exclusive", 0) != 0 && c[0].size(axis) > 0 ? 1 : 0;
  return turned(Pad(CumSum(turned(c[0]), axis), axis, shift, -shift));
}

}  // namespace

void AddReductionOperators(OnnxOperators& table) {
  using C = const OnnxCall&;
  using T = const Tensor&;
  using A = const Axes&;
  const std::initializer_list<std::pair<const char*, ReductionFunction>> reductions = {
      {"ReduceL1", [](T x, A axes, KeepAxes keep) { return Sum(Abs(x), axes, keep); }},
      {"ReduceL2", [](T x, A axes, KeepAxes keep) { return Sqrt(Sum(Square(x), axes, keep)); }},
      {"ReduceLogSum", [](T x, A axes, KeepAxes keep) { return Log(Sum(x, axes, keep)); }},
      {"ReduceLogSumExp", LogSumExp},
      {"ReduceMax", Max},
      {"ReduceMean", Mean},
      {"ReduceMin", Min},
      {"ReduceProd", Prod},
      {"ReduceSum", Sum},
      {"ReduceSumSquare", [](T x, A axes, KeepAxes keep) { return Sum(Square(x), axes, keep); }}};
  for (const auto& [name, reduce] : reductions)
    table.Add(name, [reduce](C c) { return Reduced(c, reduce); }, KnownAt(1));
  table.Add("ArgMax", [](C c) { return PlaceOfExtreme(c, ArgMax); });
  table.Add("ArgMin", [](C c) { return PlaceOfExtreme(c, ArgMin); });
  table.Add("CumSum", RunningSum, KnownAt(1));
  table.Add("Hardmax", [](C c) { return AlongAxis(c, Hardmax); });
  table.Add("LogSoftmax", [](C c) { return AlongAxis(c, LogSoftmax); });
  table.Add("Softmax", [](C c) { return AlongAxis(c, Softmax); });
}

}  // namespace lockstep
