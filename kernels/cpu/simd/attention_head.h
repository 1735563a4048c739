#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/simd/block.h"
#include "kernels/cpu/simd/routines.h"

namespace lockstep::cpu {

// Attention over one head, on one thread.
//
// Queries go a panel at a time, one in each lane, against all the keys that they see. So softmax
// runs down the lanes with no shuffling, the scores take memory linear in the length, and a causal
// head skips all but a sliver of what it masks.
class AttentionHead {
 public:
  AttentionHead(const kernel::Attention& op, int64_t queries, int64_t keys, int64_t features);

  // The floats of work space that each direction needs; multiples of a cache line.
  int64_t forward_floats() const;
  int64_t backward_floats() const;

  // The segment of each position, for the heads that follow.
  void SetSegments(const int32_t* segments) { segments_ = segments; }

  // The operands are one head's rows of those of the kernel, in the same order. The inputs
  // of the head that comes next are only fetched into cache.
  void Forward(std::span<const Block> inputs, std::span<const Block> outputs,
               std::span<const Block> next_inputs, float* space);
  void Backward(std::span<const Block> inputs, std::span<const Block> outputs,
                std::span<const Block> next_inputs, float* space);

 private:
  // Neighbouring queries, and how many keys the last of them sees.
  struct Queries {
    int64_t first = 0;
    int64_t count = 0;
    int64_t keys = 0;
  };

  Queries QueriesFrom(int64_t first) const;
  int64_t PanelFloats(int64_t rows) const;

  // A head's rows lie far apart, so they are fetched ahead, as many at a time as a panel has.
  void Expect(Block block, int64_t first, int64_t rows);
  void ExpectNextPanel(Block block, Block next_head, int64_t first);

  // Packed rows are `pitch_` apart. A panel holds each query's row as a column.
  void Pack(Block from, int64_t rows, float* packed) const;
  void Unpack(float* packed, int64_t rows, Block to) const;
  void ToPanel(Block from, Queries queries, int64_t features, float* panel) const;
  void FromPanel(float* panel, Queries queries, int64_t features, Block to) const;

  // by_key = scale · packed · by_feature.
  void Match(const float* packed, const float* by_feature, Queries queries, float scale,
             float* by_key);
  // by_feature = scale · packedᵀ · by_key.
  void Mix(const float* packed, const float* by_key, Queries queries, float scale,
           float* by_feature);
  // totals += scale · by_key · packed, where `packed` has a row for each query.
  void Spread(const float* by_key, const float* packed, Queries queries, float scale,
              float* totals);
  void Score(const float* keys, const float* query_panel, Queries queries, float* scores);

  const Routines& routines_ = BestRoutines();
  float scale_;
  bool causal_;
  const int32_t* segments_ = nullptr;
  int64_t queries_;
  int64_t keys_;
  int64_t features_;
  int64_t width_;  // Of a panel.
  int64_t pitch_;
  Lookahead lookahead_;
};

}  // namespace lockstep::cpu
