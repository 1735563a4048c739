#include "scheduler/planner/weights_file.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "engine/formats/safetensors.h"
#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

const TensorType kMatrix = {DType::kF32, {3, 2}};
const std::vector<ModelTensor> kGpt2 = {{"transformer.wte.weight", kMatrix},
                                        {"transformer.wpe.weight", kMatrix}};

// Every tensor is zero, but for the one named `odd`.
std::string WeightsFile(const std::vector<std::string>& names, const std::string& odd = "") {
  const std::string path = TestPath("weights.safetensors");
  std::filesystem::remove(path);
  std::vector<NamedTensorType> tensors;
  tensors.reserve(names.size());
  for (const std::string& name : names) tensors.push_back({name, kMatrix});
  WriteSafetensors(path, tensors, [&](const std::string& name, int64_t, std::span<std::byte> to) {
    std::fill(to.begin(), to.end(), name == odd ? std::byte{1} : std::byte{0});
  });
  return path;
}

TEST(MatchWeights, OnlyTheBatchCountMayBeAbsent) {
  std::vector<ModelTensor> model = {{"0.weight", kMatrix},
                                    {"1.num_batches_tracked", {DType::kI64, {}}, false}};
  const std::string path = WeightsFile({"0.weight"});
  EXPECT_THAT(MatchWeights(path, model, WeightNaming::kExact),
              ElementsAre(Pair("0.weight", "0.weight")));
  model.push_back({"1.running_mean", kMatrix, false});
  EXPECT_THAT(ErrorOf([&] { MatchWeights(path, model, WeightNaming::kExact); }),
              HasSubstr("1.running_mean"));
}

TEST(MatchWeights, Gpt2NeedsNoPrefixAndIgnoresTheMasks) {
  const std::string path =
      WeightsFile({"wte.weight", "wpe.weight", "h.0.attn.bias", "h.0.attn.masked_bias"});
  EXPECT_THAT(MatchWeights(path, kGpt2, WeightNaming::kGpt2),
              ElementsAre(Pair("transformer.wpe.weight", "wpe.weight"),
                          Pair("transformer.wte.weight", "wte.weight")));
  EXPECT_THAT(ErrorOf([&] { MatchWeights(path, kGpt2, WeightNaming::kExact); }),
              HasSubstr("transformer.wte.weight"));
}

TEST(MatchWeights, Gpt2sTiedHeadMayStandBesideOrForTheEmbedding) {
  const auto source_of_embedding = [](const std::vector<std::string>& names) {
    return MatchWeights(WeightsFile(names), kGpt2, WeightNaming::kGpt2).at(kGpt2[0].name);
  };
  EXPECT_EQ(source_of_embedding({"lm_head.weight", "transformer.wpe.weight"}), "lm_head.weight");
  EXPECT_EQ(
      source_of_embedding({"lm_head.weight", "transformer.wte.weight", "transformer.wpe.weight"}),
      "transformer.wte.weight");
}

TEST(MatchWeights, AnUntiedHeadIsNotDroppedInSilence) {
  const std::string path =
      WeightsFile({"lm_head.weight", "wte.weight", "wpe.weight"}, "lm_head.weight");
  EXPECT_THAT(ErrorOf([&] { MatchWeights(path, kGpt2, WeightNaming::kGpt2); }),
              HasSubstr("lm_head.weight differs from wte.weight"));
}

TEST(MatchWeights, Gpt2StillRefusesOtherExtras) {
  const std::string path = WeightsFile({"wte.weight", "wpe.weight", "h.7.attn.c_attn.bias"});
  EXPECT_THAT(ErrorOf([&] { MatchWeights(path, kGpt2, WeightNaming::kGpt2); }),
              HasSubstr("h.7.attn.c_attn.bias"));
}

}  // namespace
}  // namespace lockstep
