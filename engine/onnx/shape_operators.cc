// Operators that make constants, or move elements by a pattern that the shapes settle.
#include <algorithm>
#include <cmath>

#include "engine/onnx/arrays.h"
#include "engine/onnx/operators.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "kernels/base/rounding.h"

namespace lockstep {
namespace {

constexpr int64_t kMostParts = 1 << 16;

Tensor Constant(const OnnxCall& c) {
  if (const onnx::Attribute* value = c.Find("value")) return LiteralOf(onnx::ArrayOf(value->t()));
  if (c.Find("value_int") != nullptr) return LiteralOf({c.Int("value_int")}, {});
  if (c.Find("value_float") != nullptr) return Full({DType::kF32, {}}, c.Real("value_float", 0));
  if (const onnx::Attribute* list = c.Find("value_ints"))
    return LiteralOf(c.Ints("value_ints"), {list->ints_size()});
  if (const onnx::Attribute* list = c.Find("value_floats"))
    return Literal({DType::kF32, {list->floats_size()}},
                   {list->floats().begin(), list->floats().end()});
  throw BadInput("only constants of dense numbers are supported");
}

Shape KnownShape(const OnnxCall& c, int input) {
  Shape shape = c.Known(input);
  if (shape.size() > kMaxStoredRank)
    throw BadInput("a tensor has at most ", kMaxStoredRank, " axes");
  return shape;
}

Tensor ConstantOfShape(const OnnxCall& c) {
  const onnx::Attribute* value = c.Find("value");
  if (value == nullptr) return Full({DType::kF32, KnownShape(c, 0)}, 0);
  return BroadcastTo(Reshape(LiteralOf(onnx::ArrayOf(value->t())), {}), KnownShape(c, 0));
}

// As Python counts the ends of a slice.
int64_t EndWithin(int64_t place, int64_t size, int64_t least, int64_t most) {
  return std::clamp(place < 0 ? place + size : place, least, std::max(least, most));
}

Tensor ShapeOf(const OnnxCall& c) {
  const Shape& shape = c[0].shape();
  const int64_t rank = c[0].rank();
  const int64_t start = EndWithin(c.Int("start", 0), rank, 0, rank);
  const int64_t end = EndWithin(c.Int("end", rank), rank, start, rank);
  return LiteralOf({shape.begin() + start, shape.begin() + end}, {end - start});
}

Tensor Reshaped(const OnnxCall& c) {
  Shape shape = KnownShape(c, 1);
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] == 0 && c.Int("allowzero", 0) == 0) shape[i] = c[0].size(i);
  }
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    CheckShape(shape);
    *rest = c[0].elements() / std::max<int64_t>(NumElements(shape), 1);
  }
  return Reshape(c[0], shape);
}

Integers SortedAxes(Integers axes, int64_t rank) {
  for (int64_t& axis : axes) axis += axis < 0 && axis >= -rank ? rank : 0;
  std::ranges::sort(axes);
  return axes;
}

Tensor Squeezed(const OnnxCall& c) {
  Tensor x = c[0];
  const std::optional<Integers> axes = c.List("axes", 1);
  if (!axes) {
    Shape shape = x.shape();
    std::erase(shape, 1);
    return Reshape(x, shape);
  }
  const Integers sorted = SortedAxes(*axes, x.rank());
  for (auto axis = sorted.rbegin(); axis != sorted.rend(); ++axis) x = Squeeze(x, *axis);
  return x;
}

Tensor Unsqueezed(const OnnxCall& c) {
  Tensor x = c[0];
  const Integers axes = c.List("axes", 1).value_or(Integers());
  const int64_t rank = x.rank() + std::ssize(axes);
  if (std::cmp_greater(rank, kMaxStoredRank))
    throw BadInput("a tensor has at most ", kMaxStoredRank, " axes");
  for (int64_t axis : SortedAxes(axes, rank)) x = Unsqueeze(x, axis);
  return x;
}

Tensor Transposed(const OnnxCall& c) {
  Axes order = AxesBetween(0, c[0].rank());
  std::ranges::reverse(order);
  return Permute(c[0], c.Find("perm") != nullptr ? c.Ints("perm") : order);
}

Tensor Expanded(const OnnxCall& c) {
  const Shape shape = KnownShape(c, 1);
  return BroadcastTo(c[0], BroadcastShapes(c[0].shape(), shape).value_or(shape));
}

Tensor Tiled(const OnnxCall& c) {
  Tensor x = c[0];
  const Integers repeats = c.Known(1);
  if (std::ssize(repeats) != x.rank()) throw BadInput("it needs a count for each axis");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, repeats[axis]);
    x = Flatten(BroadcastTo(Unsqueeze(x, axis), shape), axis, axis + 2);
  }
  return x;
}

Tensor Sliced(const OnnxCall& c) {
  Tensor x = c[0];
  const Integers starts = c.List("starts", 1).value_or(Integers());
  const Integers ends = c.List("ends", 2).value_or(Integers());
  const Integers axes = c.List("axes", 3).value_or(AxesBetween(0, std::ssize(starts)));
  const Integers steps = c.List("steps", 4).value_or(Integers(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0) {
    throw BadInput("each axis needs a start, an end and a step that is not 0");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.size(axes[i]);
    const int64_t back = steps[i] < 0 ? 1 : 0;
    const int64_t first = EndWithin(starts[i], size, 0, size - back);
    const int64_t span = (EndWithin(ends[i], size, -back, size - back) - first) * (1 - 2 * back);
    const int64_t count = span > 0 && size > 0 ? (span - 1) / std::abs(steps[i]) + 1 : 0;
    x = StridedSlice(x, axes[i], first, count, steps[i]);
  }
  return x;
}

// The last may be shorter, or empty.
Integers EqualParts(int64_t total, int64_t size, int64_t count) {
  if (count > kMostParts) throw BadInput("it makes over ", kMostParts, " parts");
  Integers sizes;
  while (std::ssize(sizes) < count) total -= sizes.emplace_back(std::min(size, total));
  return sizes;
}

Tensors SplitUp(const OnnxCall& c) {
  const int64_t axis = c.Int("axis", 0);
  const int64_t total = c[0].size(axis);
  const int64_t count = std::max(c.node.output_size(), 1);
  return Split(c[0], axis,
               c.List("split", 1).value_or(EqualParts(total, DivideUp(total, count), count)));
}

Tensors SplitToSequence(const OnnxCall& c) {
  const int64_t axis = c.Int("axis", 0);
  if (c.Has(1) && c[1].rank() > 0) return Split(c[0], axis, c.Known(1));
  const int64_t total = c[0].size(axis);
  const int64_t size = c.Has(1) ? c.Known(1)[0] : 1;
  if (size < 1) throw BadInput("its parts must not be empty");
  Tensors parts = Split(c[0], axis, EqualParts(total, size, DivideUp(total, size)));
  for (Tensor& part : parts)
    part = c.Has(1) || c.Int("keepdims", 1) != 0 ? part : Squeeze(part, axis);
  return parts;
}

const Tensors& SequenceIn(const OnnxCall& c) {
  if (!c.Has(0)) throw BadInput("it lacks its sequence");
  return c.inputs[0];
}

Tensor SequenceAt(const OnnxCall& c) {
  const Tensors& sequence = SequenceIn(c);
  const double place = c.KnownNumber(1);
  const auto size = static_cast<double>(sequence.size());
  if (!(place >= -size && place < size))
    throw BadInput("a sequence of ", size, " has no tensor ", place);
  return sequence[static_cast<size_t>(place < 0 ? place + size : place)];
}

Tensor ConcatFromSequence(const OnnxCall& c) {
  Tensors parts = SequenceIn(c);
  for (Tensor& part : parts)
    part = c.Int("new_axis", 0) != 0 ? Unsqueeze(part, c.Int("axis")) : part;
  return Concat(parts, c.Int("axis"));
}

Tensor Padded(const OnnxCall& c) {
  Tensor x = c[0];
  const Integers pads = c.List("pads", 1).value_or(Integers());
  const Integers axes = c.Has(3) ? c.Known(3) : AxesBetween(0, x.rank());
  if (pads.size() != 2 * axes.size()) throw BadInput("it needs two amounts for each axis");
  static const std::map<std::string_view, PadMode> kModes = {{"constant", PadMode::kConstant},
                                                             {"reflect", PadMode::kReflect},
                                                             {"edge", PadMode::kEdge},
                                                             {"wrap", PadMode::kWrap}};
  const PadMode mode = kModes.at(c.Choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const double value = c.Has(2) ? c.KnownNumber(2) : c.Real("value", 0);
  for (size_t i = 0; i < axes.size(); ++i)
    x = Pad(x, axes[i], pads[i], pads[axes.size() + i], mode, value);
  return x;
}

Tensor Range(const OnnxCall& c) {
  const double start = c.KnownNumber(0);
  const double step = c.KnownNumber(2);
  const double count = std::ceil((c.KnownNumber(1) - start) / step);
  if (!(count < 0x1p40)) throw BadInput("the range has no end");
  return start + step * Iota(c[0].dtype(), static_cast<int64_t>(std::max(count, 0.0)));
}

Tensor EyeLike(const OnnxCall& c) {
  const DType dtype = c.Find("dtype") != nullptr
                          ? onnx::ComputedType(onnx::EncodingOfType(c.Int("dtype")))
                          : c[0].dtype();
  const int64_t k = c.Int("k", 0);
  return Triangle(Triangle(Full({dtype, c[0].shape()}, 1), Half::kLower, k), Half::kUpper, k);
}

int64_t BlockSize(const OnnxCall& c) {
  const int64_t block = c.Int("blocksize");
  if (c[0].rank() != 4 || block < 1 || block > kMostParts)
    throw BadInput("it takes images, and a block of their size");
  return block;
}

Tensor DepthToSpace(const OnnxCall& c) {
  const int64_t block = BlockSize(c);
  const int64_t depth = c[0].size(1) / (block * block);
  const Tensor x = c.Choice("mode", {"DCR", "CRD"}) == "DCR"
                       ? Permute(Unflatten(c[0], 1, {block, block, depth}), {0, 3, 4, 1, 5, 2})
                       : Permute(Unflatten(c[0], 1, {depth, block, block}), {0, 1, 4, 2, 5, 3});
  return Flatten(Flatten(x, 4, 6), 2, 4);
}

Tensor SpaceToDepth(const OnnxCall& c) {
  const int64_t block = BlockSize(c);
  const Tensor x = Unflatten(Unflatten(c[0], 3, {c[0].size(3) / block, block}), 2,
                             {c[0].size(2) / block, block});
  const bool depth_last = c.Choice("mode", {"DCR", "CRD"}) == "DCR";
  return Flatten(Permute(x, depth_last ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}), 1, 4);
}

}  // namespace

void AddShapeOperators(OnnxOperators& table) {
  using C = const OnnxCall&;
  table.Add("Concat", [](C c) { return Concat(c.All(), c.Int("axis")); });
  table.Add("ConcatFromSequence", ConcatFromSequence);
  table.Add("Constant", Constant);
  table.Add("ConstantOfShape", ConstantOfShape, KnownAt(0));
  table.Add("DepthToSpace", DepthToSpace);
  table.Add("Expand", Expanded, KnownAt(1));
  table.Add("EyeLike", EyeLike);
  table.Add("Flatten", [](C c) { return ToMatrix(c[0], c.Int("axis", 1)); });
  table.Add("Pad", Padded, KnownAt(1, 2, 3));
  table.Add("Range", Range, KnownAt(0, 1, 2));
  table.Add("Reshape", Reshaped, KnownAt(1));
  table.Add("SequenceAt", SequenceAt, KnownAt(1));
  table.Add("SequenceConstruct", [](C c) { return c.All(); }).gives_sequence = true;
  table.Add("SequenceLength", [](C c) { return LiteralOf({std::ssize(SequenceIn(c))}, {}); });
  table.Add("Shape", ShapeOf);
  table.Add("Size", [](C c) { return LiteralOf({c[0].elements()}, {}); });
  table.Add("Slice", Sliced, KnownAt(1, 2, 3, 4));
  table.Add("SpaceToDepth", SpaceToDepth);
  table.Add("Split", SplitUp, KnownAt(1));
  table.Add("SplitToSequence", SplitToSequence, KnownAt(1)).gives_sequence = true;
  table.Add("Squeeze", Squeezed, KnownAt(1));
  table.Add("Tile", Tiled, KnownAt(1));
  table.Add("Transpose", Transposed);
  table.Add(
      "Trilu",
      [](C c) {
        return Triangle(c[0], c.Int("upper", 1) != 0 ? Half::kUpper : Half::kLower,
                        c.Has(1) && c[1].elements() > 0 ? c.Known(1)[0] : 0);
      },
      KnownAt(1));
  table.Add("Unsqueeze", Unsqueezed, KnownAt(1));
}

}  // namespace lockstep
