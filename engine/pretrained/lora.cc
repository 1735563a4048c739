#include "engine/pretrained/lora.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "engine/models/family.h"
#include "engine/nn/layers.h"
#include "kernels/base/error.h"

namespace lockstep {

void AddAdapters(Module& model, const Family& family, const Lora& lora, std::string_view head) {
  std::set<std::string> unmatched(lora.targets.begin(), lora.targets.end());
  std::set<std::string> kinds;
  for (const auto& [stored, module] : model.Descendants()) {
    const std::string path = family.NameOnceLoaded(stored);
    auto* layer = dynamic_cast<nn::Adaptable*>(module);
    if (layer == nullptr || path == head) continue;
    kinds.insert(path.substr(path.rfind('.') + 1));
    bool is_target = lora.targets.empty();
    for (const std::string& target : lora.targets) {
      if (path != target && !path.ends_with("." + target)) continue;
      is_target = true;
      unmatched.erase(target);
    }
    if (is_target) layer->AddAdapter(lora.rank, lora.scale());
  }
  if (kinds.empty())
    throw BadInput("LoRA adapts linear layers, and this model has none. Use model.freeze");
  if (!unmatched.empty()) {
    throw BadInput("the LoRA target \"", *unmatched.begin(),
                   "\" is no linear layer. This model's are ", absl::StrJoin(kinds, ", "));
  }
}

void MergeAdapter(const Lora& lora, std::span<const float> down, std::span<const float> up,
                  bool transposed, int64_t first, std::span<float> rows) {
  const int64_t rank = lora.rank;
  const int64_t in = std::ssize(down) / rank;
  const int64_t columns = transposed ? std::ssize(up) / rank : in;
  std::vector<float> change(columns);
  for (int64_t row = 0; row < std::ssize(rows) / columns; ++row) {
    std::ranges::fill(change, 0.0F);
    for (int64_t r = 0; r < rank; ++r) {
      const float own = transposed ? down[r * in + first + row] : up[(first + row) * rank + r];
      const float* other = transposed ? &up[r] : &down[r * in];
      const int64_t stride = transposed ? rank : 1;
      for (int64_t column = 0; column < columns; ++column)
        change[column] += own * other[column * stride];
    }
    for (int64_t column = 0; column < columns; ++column)
      rows[row * columns + column] += static_cast<float>(lora.scale()) * change[column];
  }
}

}  // namespace lockstep
