#include "engine/inference/generate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/data/batch.h"
#include "engine/models/token_model.h"
#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "kernels/base/error.h"
#include "kernels/base/philox.h"

namespace lockstep {
namespace {

int32_t Draw(const std::vector<double>& logits, const Sampling& sampling, int64_t position) {
  if (!std::ranges::all_of(logits, [](double one) { return std::isfinite(one); }))
    throw Failure("the model's output is not finite");
  const auto best = std::ranges::max_element(logits);
  if (sampling.temperature == 0) return static_cast<int32_t>(best - logits.begin());
  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](int32_t token) { return logits[token]; });
  std::vector<double> totals;
  totals.reserve(order.size());
  for (double total = 0; const int32_t token : order)
    totals.push_back(total += std::exp((logits[token] - *best) / sampling.temperature));
  const double kept = *std::ranges::lower_bound(totals, sampling.top_p * totals.back());
  const double point =
      kept * UnitFloat(Philox(sampling.seed, position, 0, StreamOf("generate"))[0]);
  return order[std::ranges::upper_bound(totals, point) - totals.begin()];
}

}  // namespace

std::vector<NamedTensorType> TensorsOf(Module& model) {
  std::vector<NamedTensorType> tensors;
  for (const auto& [name, variable] : model.Variables()) tensors.push_back({name, variable->type});
  return tensors;
}

void LoadVariables(Module& model, const TensorSource& source) {
  Device& device = DeviceScope::Current();
  std::vector<std::byte> chunk;
  for (const auto& [name, variable] : model.Variables()) {
    const TensorType& type = variable->type;
    variable->value = eager::Allocate(device, TensorDesc::RowMajor(type.dtype, type.shape));
    for (int64_t offset = 0; offset < type.bytes(); offset += kSafetensorsChunkBytes) {
      chunk.resize(std::min(kSafetensorsChunkBytes, type.bytes() - offset));
      source(name, offset, chunk);
      device.Write(variable->value.impl().buffer() + offset, chunk);
    }
  }
}

void Generate(Module& model, const std::vector<int32_t>& prompt, const Sampling& sampling,
              const std::function<bool(int32_t token)>& wants_more) {
  model.SetTraining(false);
  const Decoding decoding;
  std::vector<double> tokens(prompt.begin(), prompt.end());
  for (int64_t seen = 0;;) {
    const TensorType row = {DType::kI32, {1, std::ssize(tokens)}};
    std::vector<double> places(tokens.size());
    for (double& place : places) place = static_cast<double>(seen++);
    const Tensor logits =
        model.Run({{"inputs", Tensor(row, tokens)}, {input_name::kPositions, Tensor(row, places)}});
    const int32_t token = Draw(logits.ToVector(), sampling, seen);
    if (!wants_more(token)) return;
    tokens = {static_cast<double>(token)};
  }
}

}  // namespace lockstep
