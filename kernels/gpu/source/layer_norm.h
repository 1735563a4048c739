#pragma once

#include "kernels/gpu/source/operands.h"

// A row is read from memory once. The later passes over it hit the cache.
namespace lockstep::gpu {

GPU_INLINE void RunLayerNorm(GPU_THREAD const LayerNormArgs& args, Thread self) {
  const Team team(self, args.teams);
  const auto count = static_cast<float>(args.teams.columns);
  float sum = 0;
  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    const Four x = team.Load(args.x, column);
    for (int i = 0; i < 4; ++i) sum += x.lanes[i];
  }
  const float mean = team.Fold(sum, Summing()) / count;

  // Two passes, since E[x²] - E[x]² loses a small variance around a large mean.
  float squares = 0;
  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    const Four x = team.Load(args.x, column, mean);
    for (int i = 0; i < 4; ++i) squares += (x.lanes[i] - mean) * (x.lanes[i] - mean);
  }
  const float variance = team.Fold(squares, Summing()) / count;

  const float scale = 1 / sqrt(variance + args.epsilon);
  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    Four y = team.Load(args.x, column);
    const Four weight = team.Load(args.weight, column);
    const Four bias = team.Load(args.bias, column);
    for (int i = 0; i < 4; ++i) {
      y.lanes[i] = (y.lanes[i] - mean) * scale * weight.lanes[i] + bias.lanes[i];
    }
    team.Store(args.y, column, y);
  }
  if (!team.leads()) return;
  args.mean[team.row] = mean;
  args.variance[team.row] = variance;
}

// z is the normalised x, and dz is dy · weight.
struct Normalized {
  Four z, dz;
};

GPU_INLINE Normalized LoadNormalized(GPU_THREAD const LayerNormGradArgs& args,
                                     GPU_THREAD const Team& team, Int64 column, float mean,
                                     float scale) {
  Normalized four = {team.Load(args.x, column, mean), team.Load(args.dy, column)};
  const Four weight = team.Load(args.weight, column);
  for (int i = 0; i < 4; ++i) {
    four.z.lanes[i] = (four.z.lanes[i] - mean) * scale;
    four.dz.lanes[i] *= weight.lanes[i];
  }
  return four;
}

// dx = (dz - mean(dz) - z · mean(dz · z)) / σ.
GPU_INLINE void RunLayerNormGrad(GPU_THREAD const LayerNormGradArgs& args, Thread self) {
  const Team team(self, args.teams);
  const auto count = static_cast<float>(args.teams.columns);
  const float mean = team.has_row ? args.mean[team.row] : 0;
  const float scale = team.has_row ? 1 / sqrt(args.variance[team.row] + args.epsilon) : 0;

  float shift = 0;
  float slope = 0;
  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    const Normalized four = LoadNormalized(args, team, column, mean, scale);
    for (int i = 0; i < 4; ++i) {
      shift += four.dz.lanes[i];
      slope += four.dz.lanes[i] * four.z.lanes[i];
    }
  }
  shift = team.Fold(shift, Summing()) / count;
  slope = team.Fold(slope, Summing()) / count;

  for (Int64 column = team.first(); column < team.columns; column += team.step()) {
    const Normalized four = LoadNormalized(args, team, column, mean, scale);
    Four dx;
    for (int i = 0; i < 4; ++i)
      dx.lanes[i] = (four.dz.lanes[i] - shift - four.z.lanes[i] * slope) * scale;
    team.Store(args.dx, column, dx);
  }
  if (team.leads()) args.scale[team.row] = scale;
}

}  // namespace lockstep::gpu
