#pragma once

// The shape of a block, which kernels and the code that launches them agree on.
namespace lockstep::cuda {

inline constexpr unsigned kWarpThreads = 32;
inline constexpr unsigned kBlockThreads = 256;
// What FoldAcross needs.
inline constexpr unsigned kFoldSharedBytes = kBlockThreads * sizeof(double);

}  // namespace lockstep::cuda
