// Teaches a small network to tell three spirals apart, one op at a time.
#include <iostream>
#include <numbers>

#include "lockstep/lockstep.h"

using namespace lockstep;

class Classifier : public Module {
  Tensor Forward(const Tensor& x) const override { return out_(Gelu(middle_(Gelu(in_(x))))); }

  const Module& in_ = Add<nn::Linear>("in", 2, 64);
  const Module& middle_ = Add<nn::Linear>("middle", 64, 64);
  const Module& out_ = Add<nn::Linear>("out", 64, 3);
};

int main() try {
  const EagerScope eager("cpu", /*seed=*/1);

  const Tensor radius = Iota(DType::kF32, 300) / 300;
  const Tensor labels = Reshape(BroadcastTo(Iota(DType::kI32, 3), {100, 3}), {300});
  const Tensor angle =
      6 * radius + labels * (2 * std::numbers::pi / 3) + 0.1 * StandardNormal({300});
  const Tensor points =
      Concat({Unsqueeze(radius * Cos(angle), 1), Unsqueeze(radius * Sin(angle), 1)}, 1);

  Classifier model;
  model.Initialize(/*seed=*/0);
  AdamW optimizer(Parameters(model), /*learning_rate=*/0.01);
  for (int step = 1; step <= 300; ++step) {
    const Tensor loss = Mean(CrossEntropy(model(points), labels), {0});
    optimizer.Minimize(loss);
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << loss.item() << '\n';
  }

  const NoGrad no_grad;
  std::cout << "accuracy " << Mean(Equal(ArgMax(model(points), 1), labels), {0}).item() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
