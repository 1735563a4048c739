#pragma once

#include "kernels/cuda/source/operands.cuh"

namespace lockstep::cuda {

// Below every score, but finite, so that subtracting it from minus infinity is not NaN.
inline constexpr float kLowestScore = -3e38F;

struct ExpSum {
  float maximum;
  float sum;  // Of exp(x - maximum).
};

// In one pass, since a row of logits may be too long for the cache: a thread rescales its sum
// whenever its maximum grows (Milakov and Gimelshein, 2018).
__device__ inline ExpSum SumExponentials(const Team& team, const Rows& rows) {
  ExpSum own = {kLowestScore, 0};
  team.ForEachFour([&](int64_t column) {
    const Four four = team.Load(rows, column, -Infinity());
    float maximum = own.maximum;
    for (const float x : four.lanes) maximum = fmax(maximum, x);
    own = {maximum, own.sum * exp(own.maximum - maximum)};
    for (const float x : four.lanes) own.sum += exp(x - maximum);
  });
  const float maximum = team.Fold(own.maximum, Maximizing());
  return {maximum, team.Fold(own.sum * exp(own.maximum - maximum), Summing())};
}

extern "C" __global__ void __launch_bounds__(kBlockThreads) Softmax(const SoftmaxArgs args) {
  const Team team(args.teams);
  const ExpSum total = SumExponentials(team, args.x);
  const float scale = 1 / total.sum;
  team.ForEachFour([&](int64_t column) {
    Four y = team.Load(args.x, column);
    for (float& value : y.lanes) value = exp(value - total.maximum) * scale;
    team.Store(args.y, column, y);
  });
}

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    CrossEntropy(const CrossEntropyArgs args) {
  const Team team(args.teams);
  const ExpSum total = SumExponentials(team, args.logits);
  if (!team.leads()) return;
  const int64_t target = IndexAt(args.targets, team.row);
  const float log_sum = log(total.sum);
  args.log_sum[team.row] = total.maximum + log_sum;
  float loss = 0;
  if (target >= 0 && target < team.columns) {
    loss = total.maximum - LoadOne(args.logits.floats, team.row * args.logits.pitch + target) +
           log_sum;
  }
  args.loss[team.row] = loss;
}

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    CrossEntropyGrad(const CrossEntropyGradArgs args) {
  const Team team(args.teams);
  if (!team.has_row) return;
  const int64_t target = IndexAt(args.targets, team.row);
  const bool counts = target >= 0 && target < team.columns;
  const float dloss = args.dloss[team.row];
  const float log_sum = args.log_sum[team.row];
  team.ForEachFour([&](int64_t column) {
    Four four = team.Load(args.logits, column);
    for (int i = 0; i < 4; ++i) {
      const float one_hot = column + i == target ? 1 : 0;
      four.lanes[i] = counts ? dloss * (exp(four.lanes[i] - log_sum) - one_hot) : 0;
    }
    team.Store(args.dlogits, column, four);
  });
}

}  // namespace lockstep::cuda
