#include "engine/models/token_model.h"

#include "engine/data/batch.h"
#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

thread_local const NamedTensors* current_inputs = nullptr;
thread_local Decoding* current_decoding = nullptr;

}  // namespace

Tensor TokenModel::Run(const NamedTensors& inputs) const {
  const Tensor* tokens = nullptr;
  for (const auto& [name, tensor] : inputs) {
    if (tensor.type() != inputs.begin()->second.type())
      throw BadInput("the inputs ", inputs.begin()->first, " and ", name, " differ in shape");
    if (input_name::Accompanies(name)) continue;
    if (std::exchange(tokens, &tensor) == nullptr) continue;
    throw BadInput("the model takes one tensor of tokens, and beside it only ", input_name::kMask,
                   ", ", input_name::kPositions, ", ", input_name::kSegments, " and ",
                   input_name::kTypes, ". The data has two others, of which one is ", name);
  }
  if (tokens == nullptr) throw BadInput("the data's inputs have no tokens, such as input_ids");
  const Scoped<const NamedTensors*> in_use(current_inputs, &inputs);
  return (*this)(*tokens);
}

void CheckTokenRows(std::string_view model, int64_t context, const TensorType& input) {
  if (IsFloat(input.dtype) || input.shape.size() != 1) {
    throw BadInput(model, " needs a row of tokens for each sample, but samples are ",
                   ToString(input));
  }
  if (input.shape[0] > context) {
    throw BadInput("samples of ", input.shape[0], " tokens are longer than the model's context of ",
                   context);
  }
}

Tensor TokenInput(const char* name) {
  return current_inputs != nullptr && current_inputs->contains(name) ? current_inputs->at(name)
                                                                     : Tensor();
}

Decoding::Decoding() : current_(current_decoding, this) {}

Tensor Attend(const Tensor& q, const Tensor& k, const Tensor& v, bool causal, double dropout) {
  if (current_decoding != nullptr) {
    const auto [entry, is_first] = current_decoding->past_.try_emplace(NameScope::Current(), k, v);
    auto& [keys, values] = entry->second;
    if (!is_first) entry->second = {Concat({keys, k}, 2), Concat({values, v}, 2)};
    return Attention(q, keys, values, {.causal = is_first});
  }
  // A mask makes two segments, so padding sees only padding.
  const Tensor segments = TokenInput(input_name::kSegments);
  return Attention(
      q, k, v, {causal, dropout, segments.defined() ? segments : TokenInput(input_name::kMask)});
}

Tensor SplitHeads(const Tensor& x, int64_t heads) {
  return Transpose(Reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}

Tensor MergeHeads(const Tensor& x) {
  return Reshape(Transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Tensor FirstTokens(const Tensor& x) { return Reshape(Slice(x, 1, 0, 1), {x.size(0), x.size(2)}); }

Tensor LastTokens(const Tensor& x) {
  const int64_t length = x.size(1);
  const Tensor mask = TokenInput(input_name::kMask);
  if (!mask.defined()) return Reshape(Slice(x, 1, length - 1, length), {x.size(0), x.size(2)});
  const Tensor places = Iota(DType::kF32, length);
  const Tensor is_last = Equal(places, Max(Cast(mask, DType::kF32) * places, {1}, KeepAxes::kYes));
  return Sum(Where(Reshape(is_last, {x.size(0), length, 1}), x, 0), {1});
}

Tensor PredictedTokens(const Tensor& x) { return current_decoding != nullptr ? LastTokens(x) : x; }

}  // namespace lockstep
