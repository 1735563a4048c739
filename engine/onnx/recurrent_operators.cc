// Recurrent layers, written out step by step.
#include "engine/onnx/operators.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"

namespace lockstep {
namespace {

constexpr int64_t kMostTimeSteps = 4096;

// The weights of one direction, and its input's share of the gates at one step.
struct Cell {
  Tensor from_input;
  Tensor recurrent;  // [hidden, gates × hidden].
  Tensor bias;       // Of the recurrent product.
  Tensor peepholes;  // Optional.
  bool resets_product = false;

  Tensor FromState(const Tensor& hidden) const { return Affine(hidden, recurrent, bias); }
};

// The state is the hidden vector, and for an LSTM the cell's.
using Advance = Tensors (*)(const Cell&, const Tensors& state);

Tensors Gates(const Tensor& x, int64_t count) {
  return Split(x, -1, Integers(count, x.size(-1) / count));
}

Tensors AdvanceRnn(const Cell& cell, const Tensors& state) {
  return {Tanh(cell.from_input + cell.FromState(state[0]))};
}

Tensors AdvanceGru(const Cell& cell, const Tensors& state) {
  const Tensors x = Gates(cell.from_input, 3);
  const Tensors h = Gates(cell.FromState(state[0]), 3);
  const Tensor kept = Sigmoid(x[0] + h[0]);
  const Tensor reset = Sigmoid(x[1] + h[1]);
  const Tensor past =
      cell.resets_product ? reset * h[2] : Gates(cell.FromState(reset * state[0]), 3)[2];
  return {(1 - kept) * Tanh(x[2] + past) + kept * state[0]};
}

// ONNX's gates are input, output, forget and candidate.
Tensors AdvanceLstm(const Cell& cell, const Tensors& state) {
  const Tensors gates = Gates(cell.from_input + cell.FromState(state[0]), 4);
  const auto opening = [&](int gate, const Tensor& memory) {
    return Sigmoid(cell.peepholes.defined() ? gates[gate] + Gates(cell.peepholes, 3)[gate] * memory
                                            : gates[gate]);
  };
  const Tensor memory = opening(2, state[1]) * state[1] + opening(0, state[1]) * Tanh(gates[3]);
  return {opening(1, memory) * Tanh(memory), memory};
}

Tensor PartOf(const Tensor& x, int64_t axis, int64_t index) {
  return Squeeze(Slice(x, axis, index, index + 1), axis);
}

// Every step's hidden vector as [batch, steps, hidden], then the last state. x is [batch, steps,
// in].
Tensors RunDirection(const OnnxCall& c, const Tensor& x, int64_t direction, bool backwards,
                     Advance advance) {
  const auto own = [&](int input) {
    return c.Has(input) ? PartOf(c[input], 0, direction) : Tensor();
  };
  const Tensors biases = c.Has(3) ? Gates(own(3), 2) : Tensors(2);
  Cell cell = {{}, Transpose(own(2)), biases[1], own(7), c.Int("linear_before_reset", 0) != 0};
  const Tensors from_input =
      Split(Affine(x, Transpose(own(1)), biases[0]), 1, Integers(x.size(1), 1));
  Tensors state;
  for (int input = 5; input < (advance == AdvanceLstm ? 7 : 6); ++input) {
    state.push_back(c.Has(input) ? PartOf(c[input], c.Int("layout", 0) != 0 ? 1 : 0, direction)
                                 : Full({x.dtype(), {x.size(0), cell.recurrent.size(0)}}, 0));
  }
  Tensors outputs(from_input.size());
  for (int64_t turn = 0; turn < x.size(1); ++turn) {
    const int64_t step = backwards ? x.size(1) - 1 - turn : turn;
    cell.from_input = Squeeze(from_input[step], 1);
    const Tensors before = std::exchange(state, advance(cell, state));
    outputs[step] = Unsqueeze(state[0], 1);
    if (!c.Has(4)) continue;
    const Tensor is_within = Unsqueeze(Less(static_cast<double>(step), c[4]), 1);
    outputs[step] = Unsqueeze(Where(is_within, state[0], 0), 1);
    for (size_t i = 0; i < state.size(); ++i) state[i] = Where(is_within, state[i], before[i]);
  }
  state.insert(state.begin(), Concat(outputs, 1));
  return state;
}

void RefuseOtherActivations(const OnnxCall& c, const std::vector<std::string_view>& usual) {
  const onnx::Attribute* given = c.Find("activations");
  bool is_usual = c.Find("clip") == nullptr && c.Int("input_forget", 0) == 0;
  for (int i = 0; given != nullptr && i < given->strings_size(); ++i)
    is_usual = is_usual && given->strings(i) == usual[i % usual.size()];
  if (!is_usual)
    throw BadInput("only the default activations are supported, with no clip or input_forget");
}

Tensors Recurrent(const OnnxCall& c, Advance advance,
                  const std::vector<std::string_view>& activations) {
  RefuseOtherActivations(c, activations);
  const bool is_batch_first = c.Int("layout", 0) != 0;
  const Tensor x = is_batch_first ? c[0] : Transpose(c[0], 0, 1);
  if (x.rank() != 3 || x.size(1) > kMostTimeSteps)
    throw BadInput("it takes sequences of up to ", kMostTimeSteps, " vectors, not ",
                   ToString(c[0].type()));
  const std::string_view way = c.Choice("direction", {"forward", "reverse", "bidirectional"});
  std::vector<Tensors> directions = {RunDirection(c, x, 0, way == "reverse", advance)};
  if (way == "bidirectional")
    directions.push_back(RunDirection(c, x, 1, /*backwards=*/true, advance));
  Tensors results;
  for (size_t i = 0; i < directions[0].size(); ++i) {
    Tensors parts;
    for (const Tensors& direction : directions) parts.push_back(Unsqueeze(direction[i], -2));
    const Tensor all = Concat(parts, -2);
    results.push_back(is_batch_first ? all : MoveAxis(all, 0, -2));
  }
  return results;
}

}  // namespace

void AddRecurrentOperators(OnnxOperators& table) {
  using C = const OnnxCall&;
  table.Add("GRU", [](C c) { return Recurrent(c, AdvanceGru, {"Sigmoid", "Tanh"}); });
  table.Add("LSTM", [](C c) { return Recurrent(c, AdvanceLstm, {"Sigmoid", "Tanh", "Tanh"}); });
  table.Add("RNN", [](C c) { return Recurrent(c, AdvanceRnn, {"Tanh"}); });
}

}  // namespace lockstep
