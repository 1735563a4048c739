// Philox, with one block in each lane.

#if defined(LOCKSTEP_SIMD_RANDOM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_RANDOM_INL_H_
#undef LOCKSTEP_SIMD_RANDOM_INL_H_
#else
#define LOCKSTEP_SIMD_RANDOM_INL_H_
#endif

#include <cstdint>

#include "kernels/base/philox.h"
#include "kernels/cpu/simd/routines/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

HWY_INLINE Floats UnitFloats(Words bits) {
  const auto top = hn::BitCast(hn::RebindToSigned<FloatTag>(), hn::ShiftRight<8>(bits));
  return hn::Mul(hn::ConvertTo(kFloats, top), Splat(0x1p-24F));
}

inline void RandomBlocks(PhiloxStream stream, uint64_t first_block, int64_t blocks, float* out) {
  static_assert(4 * kLanes <= kUniformLanes);
  const WordTag d;
  const Words multiplier0 = hn::Set(d, kPhiloxMultiplier0);
  const Words multiplier1 = hn::Set(d, kPhiloxMultiplier1);
  for (int64_t i = 0; i < blocks; i += kLanes) {
    const uint64_t block = first_block + i;
    const Words low = hn::Set(d, static_cast<uint32_t>(block));
    Words word0 = hn::Add(low, hn::Iota(d, 0));
    // A lane that wrapped has a mask of -1, which carries into the high half.
    Words word1 = hn::Sub(hn::Set(d, static_cast<uint32_t>(block >> 32)),
                          hn::VecFromMask(d, hn::Lt(word0, low)));
    Words word2 = hn::Set(d, stream.step);
    Words word3 = hn::Set(d, stream.stream);
    auto key0 = static_cast<uint32_t>(stream.seed);
    auto key1 = static_cast<uint32_t>(stream.seed >> 32);
    HWY_UNROLL(10)
    for (int round = 0; round < kPhiloxRounds; ++round) {
      const Words next0 = hn::Xor3(hn::MulHigh(word2, multiplier1), word1, hn::Set(d, key0));
      const Words next2 = hn::Xor3(hn::MulHigh(word0, multiplier0), word3, hn::Set(d, key1));
      word1 = hn::Mul(word2, multiplier1);
      word3 = hn::Mul(word0, multiplier0);
      word0 = next0;
      word2 = next2;
      key0 += kPhiloxKeyStep0;
      key1 += kPhiloxKeyStep1;
    }
    hn::StoreInterleaved4(UnitFloats(word0), UnitFloats(word1), UnitFloats(word2),
                          UnitFloats(word3), kFloats, out + 4 * i);
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
