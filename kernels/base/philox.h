#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lockstep {

inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;
inline constexpr int kPhiloxRounds = 10;

// Philox4x32-10 (Salmon et al., 2011): 128 random bits as a pure function of a key and a counter,
// whose words are, in order, the low and high halves of `block`, then `step`, then `stream`.
constexpr std::array<uint32_t, 4> Philox(uint64_t key, uint64_t block, uint32_t step,
                                         uint32_t stream) {
  std::array<uint32_t, 4> words = {static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32),
                                   step, stream};
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t product0 = uint64_t{kPhiloxMultiplier0} * words[0];
    const uint64_t product1 = uint64_t{kPhiloxMultiplier1} * words[2];
    words = {
        static_cast<uint32_t>(product1 >> 32) ^ words[1] ^ key0, static_cast<uint32_t>(product1),
        static_cast<uint32_t>(product0 >> 32) ^ words[3] ^ key1, static_cast<uint32_t>(product0)};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return words;
}

// The top 24 bits as a float in [0, 1), exactly.
constexpr float UnitFloat(uint32_t bits) { return static_cast<float>(bits >> 8) * 0x1p-24F; }

// The stream of a named use of randomness (FNV-1a). Results depend on it, so it never changes.
constexpr uint32_t StreamOf(std::string_view name) {
  uint32_t hash = 2166136261U;
  for (char c : name) hash = (hash ^ static_cast<uint8_t>(c)) * 16777619U;
  return hash;
}

}  // namespace lockstep
