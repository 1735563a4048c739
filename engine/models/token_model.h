#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "engine/nn/module.h"
#include "engine/tensor/scoped.h"

// What transformers over rows of tokens share.
namespace lockstep {

// Forward gets the tokens. Its layers reach the other inputs through the functions below.
class TokenModel : public Module {
 public:
  // Takes the names of engine/data/batch.h.
  Tensor Run(const NamedTensors& inputs) const override;
};

// Throws kBadInput unless samples are rows of at most `context` tokens.
void CheckTokenRows(std::string_view model, int64_t context, const TensorType& input);

// That input of the pass under way. Undefined if the data has none.
Tensor TokenInput(const char* name);

// Attention over [batch, heads, length, size], within each sample of a row.
Tensor Attend(const Tensor& q, const Tensor& k, const Tensor& v, bool causal, double dropout);
// From [batch, length, heads × size] to that shape, and back.
Tensor SplitHeads(const Tensor& x, int64_t heads);
Tensor MergeHeads(const Tensor& x);

// From [batch, length, width] to [batch, width]. Padding is never the last.
Tensor FirstTokens(const Tensor& x);
Tensor LastTokens(const Tensor& x);
// The positions that a language model's head is wanted for.
Tensor PredictedTokens(const Tensor& x);

// While it lives, a causal model's passes go on from each other: the first takes any tokens, and
// each later one takes one more. They predict only the next token.
class Decoding {
 public:
  Decoding();

 private:
  friend Tensor Attend(const Tensor& q, const Tensor& k, const Tensor& v, bool causal,
                       double dropout);

  mutable std::map<std::string, std::pair<Tensor, Tensor>> past_;  // Keys and values, by module.
  Scoped<Decoding*> current_;
};

}  // namespace lockstep
