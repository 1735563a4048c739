// Trains a language model with no attention as a job: launch JOB [KEY=VALUE...]
#include <iostream>

#include "lockstep/lockstep.h"

using namespace lockstep;

constexpr int64_t kWidth = 64;

// Mixes each position with the one that is `reach` before it.
class ShiftBlock : public Module {
 public:
  explicit ShiftBlock(int64_t reach) : reach_(reach) {}

 private:
  Tensor Forward(const Tensor& x) const override {
    const Tensor now = norm_(x);
    const Tensor earlier = Pad(now, /*axis=*/1, reach_, -reach_);
    return x + down_(Gelu(up_(Concat({now, earlier}, -1))));
  }

  int64_t reach_;
  const Module& norm_ = Add<nn::LayerNorm>("norm", kWidth);
  const Module& up_ = Add<nn::Linear>("up", 2 * kWidth, 4 * kWidth);
  const Module& down_ = Add<nn::Linear>("down", 4 * kWidth, kWidth);
};

class ShiftModel : public nn::Sequential {
 public:
  ShiftModel() {
    Append(std::make_unique<nn::Embedding>(256, kWidth, nn::Normal(1)));
    for (const int64_t reach : {1, 2, 4, 8}) Append(std::make_unique<ShiftBlock>(reach));
    Append(std::make_unique<nn::Linear>(kWidth, 256));
  }
};

int main(int count, char** words) try {
  if (count < 2) throw std::invalid_argument("usage: launch JOB [KEY=VALUE...]");
  ShiftModel model;
  const TrainingRun run = Launch(model, words[1], {.overrides = {words + 2, words + count}});
  std::cout << "loss from " << run.steps.front().loss << " to " << run.steps.back().loss << '\n';

  const EagerScope eager;
  LoadWeights(model, run.weights);
  const std::string prompt = "namespace lockste";
  const Tensor bytes({DType::kI32, {1, std::ssize(prompt)}}, {prompt.begin(), prompt.end()});
  std::cout << prompt << static_cast<char>(ArgMax(model(bytes), -1).ToVector().back()) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
