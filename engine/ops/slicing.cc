// Rearrangements whose pattern is known from the shapes alone.
#include <algorithm>
#include <numeric>

#include "engine/ops/definition.h"
#include "engine/ops/indexing.h"

namespace lockstep {
namespace {

TensorType Resized(const Tensor& x, int64_t axis, int64_t size) {
  TensorType type = x.type();
  type.shape[axis] = size;
  return type;
}

// The first of each "step" elements along "axis".
const OpDef& kStride = RegisterOp({
    .name = "stride",
    .infer = [](const OpCall& call) -> Types {
      const int64_t step = call.attributes.Int("step");
      TensorType result = call.inputs[0];
      int64_t& size = result.shape[AxisOf(call)];
      Expect(call, step > 0 && size > 0 && (size - 1) % step == 0,
             "an axis that starts and ends on a step");
      size = (size - 1) / step + 1;
      return {result};
    },
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {Spread(g.output_grad, g.attributes.Int("axis"), g.attributes.Int("step"))};
    },
    .sharding = [](const OpCall& call) { return AlignedDims(call, {AxisOf(call)}); },
    .linear = true,
    .view = [](const OpCall& call, const TensorDesc& input, int) -> std::optional<View> {
      View view = {{input.dtype, call.outputs[0].shape, input.strides}};
      if (view.desc.shape[AxisOf(call)] > 1)
        view.desc.strides[AxisOf(call)] *= call.attributes.Int("step");
      return view;
    },
});

// The element of an axis of that size which stands at each place of the padded one.
Tensor SourcesOfPadding(int64_t size, int64_t before, int64_t after, PadMode mode) {
  std::vector<double> sources;
  const int64_t period = mode == PadMode::kReflect ? std::max<int64_t>(2 * size - 2, 1) : size;
  for (int64_t place = -before; place < size + after; ++place) {
    const int64_t wrapped = (place % period + period) % period;
    const int64_t mirrored = wrapped < size ? wrapped : period - wrapped;
    sources.push_back(static_cast<double>(
        mode == PadMode::kEdge ? std::clamp<int64_t>(place, 0, size - 1) : mirrored));
  }
  return Literal({DType::kI64, {std::ssize(sources)}}, sources);
}

}  // namespace

Tensor Unsqueeze(const Tensor& x, int64_t axis) {
  if (axis < -x.rank() - 1 || axis > x.rank())
    throw BadInput(ToString(x.type()), " cannot be given an axis ", axis);
  Shape shape = x.shape();
  shape.insert(shape.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return Reshape(x, shape);
}

Tensor Squeeze(const Tensor& x, int64_t axis) {
  if (x.size(axis) != 1)
    throw BadInput("axis ", axis, " of ", ToString(x.type()), " is not 1 long");
  Shape shape = x.shape();
  shape.erase(shape.begin() + x.Axis(axis));
  return Reshape(x, shape);
}

Tensor MoveAxis(const Tensor& x, int64_t from, int64_t to) {
  Axes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + x.Axis(from));
  axes.insert(axes.begin() + x.Axis(to), x.Axis(from));
  return Permute(x, axes);
}

Tensor StridedSlice(const Tensor& x, int64_t axis, int64_t first, int64_t count, int64_t step) {
  if (count == 0) return Slice(x, axis, 0, 0);
  const int64_t size = x.size(axis);
  const int64_t widest = count > 1 ? size / (count - 1) : INT64_MAX;
  if (step == 0 || count < 0 || first < 0 || first >= size || step > widest || step < -widest) {
    throw BadInput(count, " elements from ", first, " in steps of ", step, " are not within axis ",
                   axis, " of ", ToString(x.type()));
  }
  const int64_t last = first + (count - 1) * step;
  Tensor run = Slice(x, axis, std::min(first, last), std::max(first, last) + 1);
  if (run.size(axis) != count)
    run = Apply(kStride, {run}, {{"axis", x.Axis(axis)}, {"step", std::abs(step)}})[0];
  return step < 0 ? Flip(run, axis) : run;
}

Tensor Spread(const Tensor& x, int64_t axis, int64_t step) {
  axis = x.Axis(axis);
  const int64_t size = x.size(axis);
  if (step < 1) throw BadInput("a step of ", step, " is not positive");
  if (step == 1 || size < 2) return x;
  const Tensor cells = Pad(Unsqueeze(x, axis + 1), axis + 1, 0, step - 1);
  return Slice(Reshape(cells, Resized(x, axis, size * step).shape), axis, 0, (size - 1) * step + 1);
}

Tensor Flip(const Tensor& x, int64_t axis) {
  const int64_t size = x.size(axis);
  return size < 2 ? x : Take(x, axis, static_cast<double>(size - 1) - Iota(DType::kI64, size));
}

Tensor Pad(const Tensor& x, int64_t axis, int64_t before, int64_t after, PadMode mode,
           double value) {
  constexpr int64_t kMostPadding = int64_t{1} << 40;
  axis = x.Axis(axis);
  if (std::max(before, after) > kMostPadding || std::min(before, after) < -kMostPadding)
    throw BadInput("the padding is past the limit of 2^40");
  if (mode == PadMode::kConstant && std::min(before, after) < -x.size(axis))
    return Full(Resized(x, axis, x.size(axis) + before + after), value);
  Tensor kept =
      Slice(x, axis, std::max<int64_t>(-before, 0), x.size(axis) - std::max<int64_t>(-after, 0));
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (before + after == 0) return kept;
  if (mode != PadMode::kConstant) {
    if (kept.size(axis) == 0 || kept.size(axis) + before + after > kMostLiteralElements)
      throw BadInput("axis ", axis, " of ", ToString(x.type()), " cannot be padded with itself");
    return Take(kept, axis, SourcesOfPadding(kept.size(axis), before, after, mode));
  }
  Tensors parts = {kept};
  if (before > 0) parts.insert(parts.begin(), Full(Resized(x, axis, before), value));
  if (after > 0) parts.push_back(Full(Resized(x, axis, after), value));
  return Concat(parts, axis);
}

Tensor Triangle(const Tensor& x, Half half, int64_t diagonal) {
  const Tensor above = Iota(DType::kI64, x.size(-1)) - Unsqueeze(Iota(DType::kI64, x.size(-2)), 1);
  const auto bound = static_cast<double>(diagonal);
  return Where(half == Half::kUpper ? LessEqual(bound, above) : LessEqual(above, bound), x, 0);
}

// Hillis and Steele's scan, so that devices need no kernel for it.
Tensor CumSum(const Tensor& x, int64_t axis) {
  Tensor sums = Cast(x, std::max(x.dtype(), DType::kI64));
  for (int64_t reach = 1; reach < x.size(axis); reach *= 2)
    sums = sums + Pad(sums, axis, reach, -reach);
  return sums;
}

}  // namespace lockstep
