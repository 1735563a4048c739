#pragma once

#include "kernels/gpu/emulator/machine.h"

// As much of the CUDA language as our kernels use, for a host compiler. One file of a module
// includes it, ahead of the kernels, and ends with LOCKSTEP_MODULE.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-definitions-in-headers)
#define __device__
#define __global__
#define __shared__
#define __launch_bounds__(threads)
#define threadIdx (lockstep::gpu::machine->thread)
#define blockIdx (lockstep::gpu::machine->block)

namespace lockstep::gpu {

static const emulator::Machine* machine;

static inline void __syncthreads() { machine->barrier(); }

template <typename T>
static T __shfl_sync(unsigned /*mask*/, T value, unsigned lane) {
  unsigned long long word = 0;
  __builtin_memcpy(&word, &value, sizeof(T));
  __builtin_memcpy(&value, machine->exchange(word) + lane % 32, sizeof(T));
  return value;
}

template <typename T>
static T __shfl_xor_sync(unsigned mask, T value, unsigned bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits);
}

static inline unsigned __ballot_sync(unsigned /*mask*/, bool vote) {
  const unsigned long long* votes = machine->exchange(vote ? 1 : 0);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane) ballot |= votes[lane] << lane;
  return ballot;
}

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a < b ? b : a; }
inline bool isnan(double x) { return __builtin_isnan(x) != 0; }
inline bool isfinite(double x) { return __builtin_isfinite(x) != 0; }
inline float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
inline float pow(float a, float b) { return __builtin_powf(a, b); }
inline double pow(double a, double b) { return __builtin_pow(a, b); }

#define LOCKSTEP_MATH(name)                                     \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
LOCKSTEP_MATH(erfc)
LOCKSTEP_MATH(exp)
LOCKSTEP_MATH(fabs)
LOCKSTEP_MATH(log)
LOCKSTEP_MATH(log1p)
LOCKSTEP_MATH(sqrt)
LOCKSTEP_MATH(tanh)

template <auto kKernel, typename Arguments>
constexpr emulator::HostKernel Describe(const char* name, void (* /*kernel*/)(Arguments)) {
  return {name, sizeof(Arguments),
          [](const void* arguments) { kKernel(*static_cast<const Arguments*>(arguments)); }};
}

}  // namespace lockstep::gpu

#define LOCKSTEP_KERNEL(name, ...) Describe<name>(#name, name),

#define LOCKSTEP_MODULE(...)                                                            \
  namespace lockstep::gpu {                                                             \
  SharedWord shared_memory[emulator::kSharedMemoryBytes / 16];                          \
  extern "C" __attribute__((visibility("default"))) emulator::Module LockstepModule() { \
    static constexpr emulator::HostKernel kKernels[] = {__VA_ARGS__};                   \
    return {kKernels, sizeof(kKernels) / sizeof(kKernels[0]), &machine, shared_memory}; \
  }                                                                                     \
  }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-definitions-in-headers)
