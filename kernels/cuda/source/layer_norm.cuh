#pragma once

#include "kernels/cuda/source/operands.cuh"

// A row is read from memory once. The later passes over it hit the cache.
namespace lockstep::cuda {

extern "C" __global__ void __launch_bounds__(kBlockThreads) LayerNorm(const LayerNormArgs args) {
  const Team team(args.teams);
  const auto count = static_cast<float>(args.teams.columns);
  float sum = 0;
  team.ForEachFour([&](int64_t column) {
    for (const float x : team.Load(args.x, column).lanes) sum += x;
  });
  const float mean = team.Fold(sum, Summing()) / count;

  // Two passes, since E[x²] - E[x]² loses a small variance around a large mean.
  float squares = 0;
  team.ForEachFour([&](int64_t column) {
    for (const float x : team.Load(args.x, column, mean).lanes) squares += (x - mean) * (x - mean);
  });
  const float variance = team.Fold(squares, Summing()) / count;

  const float scale = 1 / sqrt(variance + args.epsilon);
  team.ForEachFour([&](int64_t column) {
    Four y = team.Load(args.x, column);
    const Four weight = team.Load(args.weight, column);
    const Four bias = team.Load(args.bias, column);
    for (int i = 0; i < 4; ++i) {
      y.lanes[i] = (y.lanes[i] - mean) * scale * weight.lanes[i] + bias.lanes[i];
    }
    team.Store(args.y, column, y);
  });
  if (!team.leads()) return;
  args.mean[team.row] = mean;
  args.variance[team.row] = variance;
}

// With z the normalised x and dz = dy · weight: dx = (dz - mean(dz) - z · mean(dz · z)) / σ.
extern "C" __global__ void __launch_bounds__(kBlockThreads)
    LayerNormGrad(const LayerNormGradArgs args) {
  const Team team(args.teams);
  const auto count = static_cast<float>(args.teams.columns);
  const float mean = team.has_row ? args.mean[team.row] : 0;
  const float scale = team.has_row ? 1 / sqrt(args.variance[team.row] + args.epsilon) : 0;
  Four z;
  Four dz;
  const auto load = [&](int64_t column) {
    z = team.Load(args.x, column, mean);
    dz = team.Load(args.dy, column);
    const Four weight = team.Load(args.weight, column);
    for (int i = 0; i < 4; ++i) {
      z.lanes[i] = (z.lanes[i] - mean) * scale;
      dz.lanes[i] *= weight.lanes[i];
    }
  };

  float shift = 0;
  float slope = 0;
  team.ForEachFour([&](int64_t column) {
    load(column);
    for (int i = 0; i < 4; ++i) {
      shift += dz.lanes[i];
      slope += dz.lanes[i] * z.lanes[i];
    }
  });
  shift = team.Fold(shift, Summing()) / count;
  slope = team.Fold(slope, Summing()) / count;

  team.ForEachFour([&](int64_t column) {
    load(column);
    for (int i = 0; i < 4; ++i) dz.lanes[i] = (dz.lanes[i] - shift - z.lanes[i] * slope) * scale;
    team.Store(args.dx, column, dz);
  });
  if (team.leads()) args.scale[team.row] = scale;
}

}  // namespace lockstep::cuda
