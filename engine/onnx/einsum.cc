// Einsum, as matrix products from left to right.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/onnx/operators.h"
#include "engine/ops/indexing.h"

namespace lockstep {
namespace {

// A tensor, with a character for each axis. Those under an ellipsis count down to 1 at its end.
struct Labelled {
  Tensor tensor;
  std::string labels;

  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t AxisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }
};

std::string WithoutEllipsis(std::string_view term, int64_t axes) {
  std::string unnamed;
  while (axes > 0) unnamed += static_cast<char>(axes--);
  return absl::StrReplaceAll(term, {{"...", unnamed}});
}

void SumOut(Labelled& x, size_t axis) {
  x = {Sum(x.tensor, {static_cast<int64_t>(axis)}), x.labels.erase(axis, 1)};
}

// Takes the diagonal of each repeated label.
Labelled TermOf(const Tensor& tensor, std::string_view term) {
  Labelled x = {Cast(tensor, DType::kF32),
                WithoutEllipsis(term, tensor.rank() + 3 - std::ssize(term))};
  if (std::ssize(x.labels) != tensor.rank() || x.Has('.'))
    throw BadInput("the term ", QuoteFileText(term), " does not fit ", ToString(tensor.type()));
  for (size_t axis = x.labels.size(); axis-- > 0;) {
    const int64_t first = x.AxisOf(x.labels[axis]);
    if (std::cmp_equal(first, axis)) continue;
    const auto places = [&](int64_t along) {
      Shape shape(x.labels.size(), 1);
      shape[along] = x.tensor.size(along);
      return Reshape(Iota(DType::kI64, shape[along]), shape);
    };
    x.tensor = Where(Equal(places(first), places(static_cast<int64_t>(axis))), x.tensor, 0);
    SumOut(x, axis);
  }
  return x;
}

Tensor InOrder(const Labelled& x, const std::string& labels) {
  Axes axes;
  for (char label : labels) axes.push_back(x.AxisOf(label));
  return Permute(x.tensor, axes);
}

Labelled KeepingOnly(Labelled x, const std::string& needed) {
  for (size_t axis = x.labels.size(); axis-- > 0;) {
    if (needed.find(x.labels[axis]) == std::string::npos) SumOut(x, axis);
  }
  return x;
}

Labelled Contracted(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string batch;
  std::string inner;
  std::string rows;
  std::string columns;
  for (char label : a.labels) {
    const bool stays = needed.find(label) != std::string::npos;
    (b.Has(label) ? (stays ? batch : inner) : rows) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](char label) { return !a.Has(label); });
  const auto as_matrices = [&](const Labelled& x, const std::string& first,
                               const std::string& second) {
    const Tensor ordered = InOrder(x, batch + first + second);
    const int64_t cut = std::ssize(batch) + std::ssize(first);
    return Flatten(Flatten(ordered, cut, ordered.rank()), std::ssize(batch), cut);
  };
  const Tensor product = Matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns));
  Shape shape(product.shape().begin(), product.shape().end() - 2);
  for (char label : rows) shape.push_back(a.tensor.size(a.AxisOf(label)));
  for (char label : columns) shape.push_back(b.tensor.size(b.AxisOf(label)));
  return {Reshape(product, shape), batch + rows + columns};
}

}  // namespace

Tensor OnnxEinsum(const OnnxCall& call) {
  const onnx::Attribute* attribute = call.Find("equation");
  const std::string equation =
      absl::StrReplaceAll(attribute != nullptr ? attribute->s() : "", {{" ", ""}});
  const std::vector<std::string_view> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string_view> terms = absl::StrSplit(sides[0], ',');
  if (std::ssize(terms) != call.node.input_size() || sides.size() > 2)
    throw BadInput("the equation ", QuoteFileText(equation), " does not fit its inputs");
  std::vector<Labelled> operands;
  int64_t unnamed = 0;
  for (int i = 0; i < std::ssize(terms); ++i) {
    operands.push_back(TermOf(call[i], terms[i]));
    unnamed =
        std::max(unnamed, call[i].rank() - std::ranges::count_if(terms[i], absl::ascii_isalpha));
  }
  std::string result(sides.size() == 2 ? sides[1] : "...");
  for (char label = 'A'; label <= 'z' && sides.size() == 1; ++label) {
    if (std::ranges::count(equation, label) == 1) result += label;
  }
  result = WithoutEllipsis(result, unnamed);
  if (!std::ranges::all_of(result, [&](char label) {
        return std::ranges::any_of(operands, [&](const Labelled& x) { return x.Has(label); });
      })) {
    throw BadInput("the result of ", QuoteFileText(equation), " has a label that no input has");
  }
  Labelled total = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    total = Contracted(KeepingOnly(total, needed + operands[i].labels),
                       KeepingOnly(operands[i], needed + total.labels), needed);
  }
  return Cast(InOrder(KeepingOnly(total, result), result), call[0].dtype());
}

}  // namespace lockstep
