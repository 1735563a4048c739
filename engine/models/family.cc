#include "engine/models/family.h"

#include "absl/strings/str_replace.h"
#include "engine/nn/initializers.h"
#include "engine/ops/ops.h"

namespace lockstep {

std::string Family::NameOnceLoaded(std::string_view name) const {
  return absl::StrReplaceAll(name, renamings);
}

const Family& FamilyOf(const Settings& config) {
  const std::string type = config.Text("model_type", "");
  std::string known;
  for (const Family* family : {&kBertFamily, &kGpt2Family, &kLlamaFamily, &kQwen2Family,
                               &kQwen3Family, &kResNetFamily, &kVitFamily}) {
    if (family->model_type == type) return *family;
    absl::StrAppend(&known, known.empty() ? "" : ", ", family->model_type);
  }
  throw config.Unsupported("model_type", ". Choose a model of one of these types: " + known);
}

Activation ActivationNamed(const std::string& name) {
  if (name == "gelu") return Gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return GeluTanh;
  if (name == "relu") return Relu;
  if (name == "silu" || name == "swish") return Silu;
  throw BadInput("the model's activation is \"", name.substr(0, 40),
                 "\", but Lockstep has only gelu, gelu_new, relu and silu");
}

void CheckHeads(int64_t width, int64_t heads) {
  if (heads < 1 || width % heads != 0)
    throw BadInput("a width of ", width, " does not divide into ", heads, " heads");
}

Initializer PublishedWeights() { return nn::Normal(0.02); }

}  // namespace lockstep
