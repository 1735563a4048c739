#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

class Module;
struct Family;

// An adapted layer's weight has these two beside it: [rank, in] and [out, rank].
inline constexpr std::string_view kLoraDown = ".lora_A.weight";
inline constexpr std::string_view kLoraUp = ".lora_B.weight";

inline bool IsAdapter(std::string_view tensor) {
  return tensor.ends_with(kLoraDown) || tensor.ends_with(kLoraUp);
}

struct Lora {
  int64_t rank = 0;
  double alpha = 0;
  std::vector<std::string> targets;  // As PEFT's: whole paths, or their ends. None means all.

  double scale() const { return alpha / static_cast<double>(rank); }
};

// Adapts the model's linear layers, but for its `head`. Throws kBadInput for a target that is none.
// Targets are named as transformers shows the loaded model, as in PEFT.
void AddAdapters(Module& model, const Family& family, const Lora& lora, std::string_view head);

// Adds scale · up · down to rows of a weight, from row `first`. A `transposed` weight is [in, out].
void MergeAdapter(const Lora& lora, std::span<const float> down, std::span<const float> up,
                  bool transposed, int64_t first, std::span<float> rows);

}  // namespace lockstep
