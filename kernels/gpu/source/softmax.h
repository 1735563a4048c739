#pragma once

#include "kernels/gpu/source/operands.h"

namespace lockstep::gpu {

// Below every score, but finite, so that subtracting it from minus infinity is not NaN.
GPU_CONSTANT float kLowestScore = -3e38F;

struct ExpSum {
  float maximum;
  float sum;  // Of exp(x - maximum).
};

// In one pass, since a row of logits may be too long for the cache: a thread rescales its sum
// whenever its maximum grows (Milakov and Gimelshein, 2018).
GPU_INLINE ExpSum SumExponentials(GPU_THREAD const Team& team, Rows rows) {
  ExpSum own = {kLowestScore, 0};
  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    const Four four = team.Load(rows, column, -Infinity());
    float maximum = own.maximum;
    for (int i = 0; i < 4; ++i) maximum = fmax(maximum, four.lanes[i]);
    own = ExpSum{maximum, own.sum * exp(own.maximum - maximum)};
    for (int i = 0; i < 4; ++i) own.sum += exp(four.lanes[i] - maximum);
  }
  const float maximum = team.Fold(own.maximum, Maximizing());
  return {maximum, team.Fold(own.sum * exp(own.maximum - maximum), Summing())};
}

GPU_INLINE void RunSoftmax(GPU_THREAD const SoftmaxArgs& args, Thread self) {
  const Team team(self, args.teams);
  const ExpSum total = SumExponentials(team, args.x);
  const float scale = 1 / total.sum;
  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    Four y = team.Load(args.x, column);
    for (int i = 0; i < 4; ++i) y.lanes[i] = exp(y.lanes[i] - total.maximum) * scale;
    team.Store(args.y, column, y);
  }
}

GPU_INLINE void RunCrossEntropy(GPU_THREAD const CrossEntropyArgs& args, Thread self) {
  const Team team(self, args.teams);
  const ExpSum total = SumExponentials(team, args.logits);
  if (!team.leads()) return;
  const Int64 target = IndexAt(args.targets, team.row);
  const float log_sum = log(total.sum);
  args.log_sum[team.row] = total.maximum + log_sum;
  float loss = 0;
  if (target >= 0 && target < team.columns) {
    loss = total.maximum - LoadOne(args.logits.floats, team.row * args.logits.pitch + target) +
           log_sum;
  }
  args.loss[team.row] = loss;
}

GPU_INLINE void RunCrossEntropyGrad(GPU_THREAD const CrossEntropyGradArgs& args, Thread self) {
  const Team team(self, args.teams);
  if (!team.has_row) return;
  const Int64 target = IndexAt(args.targets, team.row);
  const bool counts = target >= 0 && target < team.columns;
  const float dloss = args.dloss[team.row];
  const float log_sum = args.log_sum[team.row];
  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    Four four = team.Load(args.logits, column);
    for (int i = 0; i < 4; ++i) {
      const float one_hot = column + i == target ? 1 : 0;
      four.lanes[i] = counts ? dloss * (exp(four.lanes[i] - log_sum) - one_hot) : 0;
    }
    team.Store(args.dlogits, column, four);
  }
}

}  // namespace lockstep::gpu
