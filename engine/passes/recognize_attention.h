#pragma once

#include <map>

#include "engine/passes/recognize.h"
#include "engine/passes/rewriter.h"
#include "engine/passes/terms.h"

namespace lockstep {

// Finds softmax(scale · q k' + mask) v, with a mask that hides nothing, or just what comes later.
class AttentionFinder {
 public:
  AttentionFinder(const Graph& graph, const Terms& terms, const Rewriter& rewriter,
                  MaskKinds& masks);

  // Undefined unless the node is the last product of one.
  Tensor At(const Node& node);

 private:
  struct Mask {
    ValueId value = 0;
    enum class Form : uint8_t { kAdded, kKeeps, kHides } form = Form::kAdded;

    auto operator<=>(const Mask&) const = default;
  };

  const Node* SoftmaxOf(ValueId weights) const;
  const Node* ScoresOf(ValueId value, double& scale, std::vector<Mask>& masks) const;
  bool Hides(ValueId value) const;
  Mask AddedMask(ValueId value) const;
  MaskKind KindOf(const Mask& mask, const Shape& scores);
  Tensor Keys(ValueId transposed, double& scale) const;

  const Graph& graph_;
  const Terms& terms_;
  const Rewriter& rewriter_;
  MaskKinds& masks_;
  std::map<const Node*, int> softmaxes_;  // Their numbers.
  std::map<std::pair<Mask, Shape>, MaskKind> kinds_;
};

}  // namespace lockstep
