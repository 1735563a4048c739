#pragma once

#include <string>
#include <vector>

#include "engine/data/batch.h"
#include "engine/models/model_config.h"

namespace lockstep {

struct ModelAndBatch {
  std::string name;
  ModelConfig model;
  SampleSpec samples;
  int64_t batch;
};

inline SampleSpec ImageSamples(const Shape& shape) {
  return {{{"inputs", {DType::kF32, shape}}}, {{"targets", {DType::kI32, {}}}}};
}

inline SampleSpec TokenSamples(int64_t length) {
  return {{{"inputs", {DType::kI32, {length}}}}, {{"targets", {DType::kI32, {length}}}}};
}

// Those of docs/benchmarks.md, at their sizes on a GPU.
inline std::vector<ModelAndBatch> BenchmarkWorkloads() {
  using namespace layer;
  const MaxPool pool = {{{2, 2}, {2, 2}}};
  const auto conv = [](int64_t channels) { return Conv2d{channels, {3, 3}, {1, 1}, {1, 1}}; };
  return {
      {"mlp", SequentialConfig{{Flatten{}, Linear{512}, Relu{}, Linear{256}, Relu{}, Linear{10}}},
       ImageSamples({1, 28, 28}), 128},
      {"cnn",
       SequentialConfig{{conv(32), Relu{}, pool, conv(64), Relu{}, pool, Flatten{}, Linear{128},
                         Relu{}, Linear{10}}},
       ImageSamples({1, 28, 28}), 128},
      {"resnet18", ResNetConfig{18, 10, /*small_stem=*/true}, ImageSamples({3, 32, 32}), 64},
      {"gpt_small", Gpt2Config{256, 128, 4, 4, 256}, TokenSamples(128), 16},
      {"gpt2", Gpt2Config{50257, 1024, 12, 12, 768}, TokenSamples(1024), 16},
  };
}

}  // namespace lockstep
