#include "kernels/cpu/simd/attention_head.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/base/rounding.h"
#include "kernels/cpu/simd/operands.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kLineFloats = kBufferAlignment / sizeof(float);

// An odd number of cache lines, so that the rows of a column spread over every cache set.
int64_t OddLines(int64_t floats) {
  return ((RoundUp(floats, kLineFloats) / kLineFloats) | 1) * kLineFloats;
}

Block FromRow(Block block, int64_t row) {
  block.data = static_cast<float*>(block.data) + row * block.row_stride;
  return block;
}

float* Take(float*& space, int64_t floats) { return std::exchange(space, space + floats); }

}  // namespace

AttentionHead::AttentionHead(const kernel::Attention& op, int64_t queries, int64_t keys,
                             int64_t features)
    : scale_(static_cast<float>(op.scale)),
      causal_(op.causal),
      queries_(queries),
      keys_(keys),
      features_(features),
      width_(routines_.panel_width),
      pitch_(OddLines(RoundUp(features, width_))) {}

int64_t AttentionHead::forward_floats() const {
  return 2 * keys_ * pitch_ + PanelFloats(keys_) + PanelFloats(features_) + PanelFloats(1);
}

void AttentionHead::Forward(std::span<const Block> inputs, std::span<const Block> outputs,
                            std::span<const Block> next_inputs, float* space) {
  float* k = Take(space, keys_ * pitch_);
  float* v = Take(space, keys_ * pitch_);
  float* weights = Take(space, PanelFloats(keys_));
  float* panel = Take(space, PanelFloats(features_));
  float* log_sums = Take(space, PanelFloats(1));
  Pack(inputs[1], keys_, k);
  Pack(inputs[2], keys_, v);
  for (int64_t first = 0; first < queries_; first += width_) {
    const Queries queries = QueriesFrom(first);
    lookahead_.Clear();
    Expect(outputs[0], first, queries_);
    ExpectNextPanel(inputs[0], next_inputs[0], first);
    for (size_t i : {1, 2}) Expect(next_inputs[i], first, keys_);

    ToPanel(inputs[0], queries, features_, panel);
    Score(k, panel, queries, weights);
    routines_.panel_softmax(weights, queries.keys, log_sums);
    Mix(v, weights, queries, 1, panel);
    FromPanel(panel, queries, features_, outputs[0]);
    FromPanel(log_sums, queries, 1, outputs[1]);
  }
}

int64_t AttentionHead::backward_floats() const {
  return (4 * keys_ + width_) * pitch_ +
         2 * (PanelFloats(keys_) + PanelFloats(features_) + PanelFloats(1));
}

void AttentionHead::Backward(std::span<const Block> inputs, std::span<const Block> outputs,
                             std::span<const Block> next_inputs, float* space) {
  const Block dy = inputs[0];
  const Block q = inputs[1];
  // The sums start from zero, and so does the padding of the rows that are added to them.
  std::fill_n(space, (2 * keys_ + width_) * pitch_, 0.0F);
  float* dk = Take(space, keys_ * pitch_);
  float* dv = Take(space, keys_ * pitch_);
  float* rows = Take(space, width_ * pitch_);
  float* k = Take(space, keys_ * pitch_);
  float* v = Take(space, keys_ * pitch_);
  float* weights = Take(space, PanelFloats(keys_));
  float* grads = Take(space, PanelFloats(keys_));
  float* dy_panel = Take(space, PanelFloats(features_));
  float* panel = Take(space, PanelFloats(features_));
  float* log_sums = Take(space, PanelFloats(1));
  float* means = Take(space, PanelFloats(1));
  Pack(inputs[2], keys_, k);
  Pack(inputs[3], keys_, v);
  for (int64_t first = 0; first < queries_; first += width_) {
    const Queries queries = QueriesFrom(first);
    lookahead_.Clear();
    Expect(outputs[0], first, queries_);
    for (size_t i : {0, 1, 4}) ExpectNextPanel(inputs[i], next_inputs[i], first);
    for (size_t i : {2, 3}) Expect(next_inputs[i], first, keys_);
    for (size_t i : {1, 2}) Expect(outputs[i], first, keys_);

    ToPanel(dy, queries, features_, dy_panel);
    ToPanel(inputs[4], queries, features_, panel);
    routines_.panel_dot(dy_panel, panel, features_, means);
    Match(v, dy_panel, queries, 1, grads);

    ToPanel(q, queries, features_, panel);
    ToPanel(inputs[5], queries, 1, log_sums);
    Score(k, panel, queries, weights);
    routines_.panel_softmax_grad(weights, grads, queries.keys, log_sums, means);

    Mix(k, grads, queries, scale_, panel);
    FromPanel(panel, queries, features_, outputs[0]);
    Pack(FromRow(q, first), queries.count, rows);
    Spread(grads, rows, queries, scale_, dk);
    Pack(FromRow(dy, first), queries.count, rows);
    Spread(weights, rows, queries, 1, dv);
  }
  Unpack(dk, keys_, outputs[1]);
  Unpack(dv, keys_, outputs[2]);
}

AttentionHead::Queries AttentionHead::QueriesFrom(int64_t first) const {
  const int64_t count = std::min(width_, queries_ - first);
  return {first, count, causal_ ? std::min(keys_, first + count) : keys_};
}

int64_t AttentionHead::PanelFloats(int64_t rows) const {
  return RoundUp(rows * width_, kLineFloats);
}

void AttentionHead::Expect(Block block, int64_t first, int64_t rows) {
  if (block.column_stride != 1) return;
  for (int64_t row = first; row < std::min(first + width_, rows); ++row) {
    lookahead_.Add(FromRow(block, row).data, features_ * int64_t{sizeof(float)});
  }
}

void AttentionHead::ExpectNextPanel(Block block, Block next_head, int64_t first) {
  const bool last = first + width_ >= queries_;
  Expect(last ? next_head : block, last ? 0 : first + width_, queries_);
}

void AttentionHead::Pack(Block from, int64_t rows, float* packed) const {
  CopyBlock(from, {packed, pitch_}, rows, features_, sizeof(float));
}

void AttentionHead::Unpack(float* packed, int64_t rows, Block to) const {
  CopyBlock({packed, pitch_}, to, rows, features_, sizeof(float));
}

void AttentionHead::ToPanel(Block from, Queries queries, int64_t features, float* panel) const {
  // Spare lanes are never stored, but stale denormals in them would be slow.
  if (queries.count < width_) std::fill_n(panel, features * width_, 0.0F);
  CopyBlock(FromRow(from, queries.first), {panel, 1, width_}, queries.count, features,
            sizeof(float));
}

void AttentionHead::FromPanel(float* panel, Queries queries, int64_t features, Block to) const {
  CopyBlock({panel, 1, width_}, FromRow(to, queries.first), queries.count, features, sizeof(float));
}

void AttentionHead::Match(const float* packed, const float* by_feature, Queries queries,
                          float scale, float* by_key) {
  routines_.multiply({.rows = queries.keys,
                      .columns = width_,
                      .depth = features_,
                      .a = packed,
                      .a_row_stride = pitch_,
                      .a_depth_stride = 1,
                      .b = by_feature,
                      .c = by_key,
                      .stride = width_,
                      .scale = scale,
                      .lookahead = &lookahead_});
}

void AttentionHead::Mix(const float* packed, const float* by_key, Queries queries, float scale,
                        float* by_feature) {
  routines_.multiply({.rows = features_,
                      .columns = width_,
                      .depth = queries.keys,
                      .a = packed,
                      .a_row_stride = 1,
                      .a_depth_stride = pitch_,
                      .b = by_key,
                      .c = by_feature,
                      .stride = width_,
                      .scale = scale,
                      .lookahead = &lookahead_});
}

void AttentionHead::Spread(const float* by_key, const float* packed, Queries queries, float scale,
                           float* totals) {
  routines_.multiply({.rows = queries.keys,
                      .columns = RoundUp(features_, width_),
                      .depth = queries.count,
                      .a = by_key,
                      .a_row_stride = width_,
                      .a_depth_stride = 1,
                      .b = packed,
                      .c = totals,
                      .stride = pitch_,
                      .scale = scale,
                      .accumulate = true,
                      .lookahead = &lookahead_});
}

void AttentionHead::Score(const float* keys, const float* query_panel, Queries queries,
                          float* scores) {
  Match(keys, query_panel, queries, scale_, scores);
  for (int64_t key = 0; segments_ != nullptr && key < queries.keys; ++key) {
    float* row = scores + key * width_;
    const int32_t* own = segments_ + queries.first;
    const int32_t segment = segments_[key];
    for (int64_t i = 0; i < queries.count; ++i)
      row[i] = own[i] == segment ? row[i] : -std::numeric_limits<float>::infinity();
  }
  if (!causal_) return;
  for (int64_t key = queries.first + 1; key < queries.keys; ++key) {
    std::fill_n(scores + key * width_, key - queries.first,
                -std::numeric_limits<float>::infinity());
  }
}

}  // namespace lockstep::cpu
