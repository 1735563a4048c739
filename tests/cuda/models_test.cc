// Each family of models on an emulated GPU, beside the CPU.
#include <gmock/gmock.h>

#include <numbers>

#include "engine/models/family.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/training/experiment.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/cuda/cuda_device.h"

namespace lockstep {
namespace {

std::unique_ptr<Device> OpenFirstGpu(int /*rank*/) { return cuda::OpenGpu({}); }

// The emulator compiles kernels anew for each size of batch, so there is one.
Experiment Brief(Experiment experiment) {
  experiment.batches = {4, 4, 4};
  return experiment;
}

void ExpectTheCpusResult(Experiment experiment) {
  experiment = Brief(std::move(experiment));
  const NamedValues on_gpu = TrainCompiled(experiment, {}, OpenFirstGpu);
  for (const auto& [name, values] : TrainCompiled(experiment))
    ASSERT_THAT(on_gpu.at(name), Near(values, 2e-5)) << name;
  experiment.recipe.bf16 = true;
  EXPECT_THAT(TrainCompiled(experiment, {}, OpenFirstGpu).at("loss"),
              Near(TrainCompiled(experiment).at("loss"), 5e-3));
}

Experiment Encoder(const Family& family, const TensorType& input) {
  const Settings config(WriteTestFile("config.json", R"({
      "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16, "intermediate_size": 24,
      "vocab_size": 8, "max_position_embeddings": 8, "image_size": 4, "patch_size": 2})"));
  return {[=, &family] { return family.build(config, {.classes = kClasses}, input); }, input, {}};
}

// Attention and GELU spelt out, as an ONNX file has them.
class SpeltOut : public Module {
  Tensor Forward(const Tensor& ids) const override {
    const Tensor x = tokens_(ids);
    const Tensor heads = Transpose(Reshape(x, {x.size(0), 4, 2, 8}), 1, 2);
    const Tensor visible = Triangle(Full({DType::kBool, {4, 4}}, 1), Half::kLower, 0);
    const Tensor scores = Matmul(heads, Transpose(Tanh(heads))) / 3;
    const Tensor attended = Matmul(Softmax(Where(visible, scores, -HUGE_VAL)), heads);
    const Tensor y = x + Reshape(Transpose(attended, 1, 2), x.shape());
    return head_(y * (Erf(y / std::numbers::sqrt2) + 1) * 0.5);
  }

  const Module& tokens_ = Add<nn::Embedding>("tokens", kClasses, 16, nn::Normal(1));
  const Module& head_ = Add<nn::Linear>("head", 16, kClasses);
};

TEST(EmulatedModel, Llama) {
  ExpectTheCpusResult(
      WithConfig(LlamaConfig{kClasses, 8, 1, 2, 16, 1, 24}, {DType::kI32, {6}}, {6}));
}

TEST(EmulatedModel, Bert) { ExpectTheCpusResult(Encoder(kBertFamily, {DType::kI32, {6}})); }

TEST(EmulatedModel, Vit) { ExpectTheCpusResult(Encoder(kVitFamily, {DType::kF32, {3, 4, 4}})); }

TEST(EmulatedModel, ThatWasImported) {
  ExpectTheCpusResult({[] { return std::make_unique<SpeltOut>(); }, {DType::kI32, {4}}, {4}});
}

TEST(EmulatedModel, WhoseLogitsArePadded) {
  Experiment experiment = WithConfig(Gpt2Config{1031, 8, 1, 2, 16}, {DType::kI32, {6}}, {6});
  experiment.recipe.micro_batch = 2;
  ExpectTheCpusResult(experiment);
}

TEST(EmulatedReproducibleJob, HasTheBitsOfOneGpuOnEachLayout) {
  for (const auto& [plain, bf16] : {std::pair{DeepConvNet(), false}, {SmallLlama(true), true}}) {
    Experiment experiment = Reproducible(Brief(plain), 2);
    experiment.recipe.bf16 = bf16;
    const NamedValues alone = TrainCompiled(experiment, {}, OpenFirstGpu);
    EXPECT_THAT(alone.at("loss"), Near(TrainCompiled(experiment).at("loss"), bf16 ? 5e-3 : 2e-5));
    for (const Parallelism& mesh :
         {Parallelism{.data = 2, .shard = Shard::kAll}, {.pipeline = 2, .recompute = true}})
      ExpectSameBits(TrainCompiled(experiment, mesh, OpenFirstGpu), alone);
  }
}

}  // namespace
}  // namespace lockstep
