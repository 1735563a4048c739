#include "engine/passes/recognize_attention.h"

#include <cmath>

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/ops/registry.h"
#include "engine/passes/constants.h"

namespace lockstep {
namespace {

// The mildest number that models hide a score with. Its exponential is 0 in any float.
constexpr double kHiddenScore = -1e4;
constexpr int64_t kMostMaskElements = int64_t{1} << 28;

bool AllHold(const Tensor& conditions) { return Sum(LogicalNot(conditions)).item() == 0; }

Tensor WithFourAxes(const Tensor& x) {
  const Shape& shape = x.shape();
  if (x.rank() == 2) return Reshape(x, {1, 1, shape[0], shape[1]});
  return Reshape(x, {shape[0], NumElements(Shape(shape.begin() + 1, shape.end() - 2)), x.size(-2),
                     x.size(-1)});
}

}  // namespace

AttentionFinder::AttentionFinder(const Graph& graph, const Terms& terms, const Rewriter& rewriter,
                                 MaskKinds& masks)
    : graph_(graph), terms_(terms), rewriter_(rewriter), masks_(masks) {
  for (const Node& node : graph.nodes) {
    if (IsOp(&node, "softmax")) softmaxes_.emplace(&node, static_cast<int>(softmaxes_.size()));
  }
}

// PyTorch's exporter zeroes the rows that a mask leaves empty, and ours leave none.
const Node* AttentionFinder::SoftmaxOf(ValueId weights) const {
  ValueId value = weights;
  if (const Node* where = terms_.Maker(value, "where")) {
    const Node* is_nan = terms_.Maker(where->inputs[0], "not_equal");
    value = where->inputs[2];
    if (is_nan == nullptr || is_nan->inputs != std::vector{value, value}) return nullptr;
  }
  const Node* softmax = terms_.Maker(terms_.BeforeReshapes(value), "softmax");
  const bool is_over_keys =
      softmax != nullptr && terms_.ShapeOf(softmax->inputs[0])[1] == terms_.ShapeOf(weights).back();
  return is_over_keys ? softmax : nullptr;
}

bool AttentionFinder::Hides(ValueId value) const {
  return terms_.Number(value).value_or(0) <= kHiddenScore;
}

// Layers tend to share the condition, and each to make its own numbers of it.
AttentionFinder::Mask AttentionFinder::AddedMask(ValueId value) const {
  value = terms_.BeforeBroadcasts(value);
  const Node* where = terms_.Maker(value, "where");
  if (where != nullptr && terms_.Number(where->inputs[1]) == 0 && Hides(where->inputs[2]))
    return {terms_.BeforeBroadcasts(where->inputs[0]), Mask::Form::kKeeps};
  return {value};
}

// The product that the value is of, once it is scaled and then masked.
const Node* AttentionFinder::ScoresOf(ValueId value, double& scale,
                                      std::vector<Mask>& masks) const {
  constexpr size_t kMostMasks = 3;
  const Product scaled = terms_.Unscaled(value);
  if (const Node* product = terms_.Maker(scaled.factors[0], "matmul")) {
    scale = scaled.scale;
    return product;
  }
  const Node* sum = terms_.Maker(value, "add");
  const Node* where = terms_.Maker(value, "where");
  for (int side = 0; side < 2 && masks.size() < kMostMasks; ++side) {
    if (sum != nullptr) {
      masks.push_back(AddedMask(sum->inputs[1 - side]));
    } else if (where != nullptr && Hides(where->inputs[2 - side])) {
      masks.push_back({terms_.BeforeBroadcasts(where->inputs[0]),
                       side == 0 ? Mask::Form::kKeeps : Mask::Form::kHides});
    } else {
      continue;
    }
    const ValueId masked = sum != nullptr ? sum->inputs[side] : where->inputs[1 + side];
    if (const Node* product = ScoresOf(masked, scale, masks)) return product;
    masks.pop_back();
  }
  return nullptr;
}

MaskKind AttentionFinder::KindOf(const Mask& mask, const Shape& scores) {
  const Shape plane(scores.end() - 2, scores.end());
  const auto [entry, is_new] = kinds_.try_emplace({mask, plane}, MaskKind::kOther);
  MaskKind& kind = entry->second;
  if (!is_new) return kind;
  WithConstant(graph_, mask.value, kMostMaskElements, [&](const Tensor& data) {
    const Tensor kept = mask.form == Mask::Form::kKeeps ? data : LogicalNot(data);
    const Tensor hidden =
        mask.form == Mask::Form::kAdded ? LessEqual(data, kHiddenScore) : LogicalNot(kept);
    const Tensor is_earlier = Triangle(Full({DType::kBool, plane}, 1), Half::kLower);
    if (AllHold(kept)) {
      kind = MaskKind::kNone;
    } else if (AllHold(Where(is_earlier, kept, hidden))) {
      kind = MaskKind::kCausal;
    }
  });
  return kind;
}

// Undoes the transposition where it can be seen, also if the leading axes were merged for it.
Tensor AttentionFinder::Keys(ValueId transposed, double& scale) const {
  const Product outer = terms_.Unscaled(transposed);
  scale *= outer.scale;
  Tensor keys = Transpose(rewriter_[outer.factors[0]]);
  const Node* permute = terms_.Maker(terms_.BeforeReshapes(outer.factors[0]), "permute");
  if (permute == nullptr) return keys;
  const auto rank = std::ssize(terms_.ShapeOf(permute->inputs[0]));
  Axes swap = AxesBetween(0, rank);
  std::swap(swap[rank - 2], swap[rank - 1]);
  const ValueId source = terms_.BeforeReshapes(permute->inputs[0]);
  const bool undoes = permute->attributes.Ints("axes") == swap &&
                      terms_.ShapeOf(source) == keys.shape() &&
                      terms_.ShapeOf(permute->inputs[0])[rank - 2] == keys.size(-2) &&
                      terms_.ShapeOf(permute->inputs[0])[rank - 1] == keys.size(-1);
  if (!undoes) return keys;
  const Product inner = terms_.Unscaled(source);
  scale *= inner.scale;
  return rewriter_[inner.factors[0]];
}

Tensor AttentionFinder::At(const Node& node) {
  const Node* softmax = IsOp(&node, "matmul") ? SoftmaxOf(node.inputs[0]) : nullptr;
  if (softmax == nullptr) return {};
  const Shape& scores = terms_.ShapeOf(node.inputs[0]);
  double scale = 1;
  std::vector<Mask> masks;
  const Node* product = ScoresOf(terms_.BeforeReshapes(softmax->inputs[0]), scale, masks);
  if (product == nullptr || terms_.ShapeOf(product->outputs[0]) != scores ||
      NumElements(scores) == 0 ||
      terms_.ShapeOf(product->inputs[0]) != terms_.ShapeOf(node.outputs[0])) {
    return {};
  }
  const auto [kind, is_new] = masks_.try_emplace(softmaxes_.at(softmax), MaskKind::kNone);
  for (size_t i = 0; is_new && i < masks.size(); ++i)
    kind->second = std::max(kind->second, KindOf(masks[i], scores));
  if (kind->second == MaskKind::kOther) return {};

  const Product queries = terms_.Unscaled(product->inputs[0]);
  scale *= queries.scale;
  const Tensor keys = Keys(product->inputs[1], scale);
  if (!std::isfinite(scale) || scale <= 0) return {};
  const Tensor y =
      Apply(FindOp("attention"),
            {WithFourAxes(rewriter_[queries.factors[0]]), WithFourAxes(keys),
             WithFourAxes(rewriter_[node.inputs[1]])},
            {{"scale", scale}, {"causal", int64_t{kind->second == MaskKind::kCausal}}})[0];
  return Reshape(y, terms_.ShapeOf(node.outputs[0]));
}

}  // namespace lockstep
