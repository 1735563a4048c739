#include "engine/data/column.h"

#include <algorithm>
#include <utility>

#include "engine/training/recipe.h"
#include "glog/logging.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// The values from 0 to `highest`, and one more.
struct AllowedValues {
  uint32_t highest;
  int32_t also;

  bool Excludes(int32_t value) const {
    return static_cast<uint32_t>(value == also ? 0 : value) > highest;
  }

  // With no early exit, so that it runs on vectors.
  bool ExcludesAny(std::span<const int32_t> values) const {
    const int32_t* data = values.data();
    const size_t count = values.size();
    int any = 0;
#pragma omp simd reduction(| : any)
    for (size_t i = 0; i < count; ++i) any |= static_cast<int>(Excludes(data[i]));
    return any != 0;
  }
};

}  // namespace

Column::Column(std::string name, ColumnRole role, SampleNeeds needs, std::vector<StoredArray> parts,
               std::optional<ImageTransform> transform)
    : role_(role),
      as_stored_(role == ColumnRole::kInput ? needs.inputs_as_stored : needs.targets_as_stored),
      parts_(std::move(parts)),
      transform_(std::move(transform)) {
  bool integers = role == ColumnRole::kInput ? needs.token_inputs : needs.class_targets;
  if (as_stored_) integers = !transform_ && !IsFloat(parts_.front().encoding);
  const Shape& stored = parts_.front().shape;
  field_ = {std::move(name),
            {integers ? DType::kI32 : DType::kF32,
             transform_ ? transform_->shape() : Shape(stored.begin() + 1, stored.end())}};
  elements_ = NumElements(field_.type.shape);
  for (const StoredArray& part : parts_) starts_.push_back(starts_.back() + part.shape.front());
}

Column::Place Column::Locate(int64_t sample) const {
  CHECK(sample >= 0 && sample < size());
  const auto start = std::upper_bound(starts_.begin(), starts_.end(), sample) - 1;
  return {parts_[start - starts_.begin()], (sample - *start) * elements_};
}

// A shuffled sample is never in cache. Past its first lines the processor fetches ahead by itself.
void Column::Prefetch(Place place) const {
  constexpr int64_t kLineBytes = 64;
  constexpr int64_t kMostBytes = 1024;
  if (place.part.column_major) return;
  const int64_t size = SizeOf(place.part.encoding);
  for (int64_t at = 0; at < std::min(elements_ * size, kMostBytes); at += kLineBytes) {
    __builtin_prefetch(&place.part.data.bytes[place.first * size + at]);
  }
}

std::optional<int64_t> Column::LimitFrom(const ValueLimits& limits) const {
  if (role_ == ColumnRole::kTarget) return limits.classes;
  return input_name::Accompanies(field_.name) ? std::nullopt : limits.vocabulary;
}

int64_t Column::held_bytes() const {
  int64_t bytes = 0;
  for (const StoredArray& part : parts_)
    bytes += part.data.is_mapped ? 0 : std::ssize(part.data.bytes);
  return bytes;
}

void Column::CheckValues(const ValueLimits& limits, int64_t most_values) const {
  if (field_.type.dtype != DType::kI32) return;
  constexpr int64_t kBlock = 4096;  // Stays in the first cache.
  const std::optional<int64_t> limit = LimitFrom(limits);
  std::vector<int32_t> block;
  std::vector<std::byte> scratch;
  for (const StoredArray& part : parts_) {
    if (part.encoding == Encoding::kU8 && limit.value_or(INT32_MAX) > UINT8_MAX) continue;
    const int64_t count = std::min(NumElements(part.shape), most_values);
    for (int64_t first = 0; first < count; first += kBlock) {
      block.resize(std::min(kBlock, count - first));
      ReadIntegers({part, first}, limit, block, scratch);
    }
    most_values -= count;
  }
}

void Column::Read(std::span<const int64_t> samples, const ValueLimits& limits, StepKey key,
                  const SampleRange& places, std::vector<std::byte>& to) const {
  const int64_t sample_bytes = field_.type.bytes();
  to.resize(samples.size() * sample_bytes);
  std::vector<std::byte> scratch;
  std::vector<float> image_scratch;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    if (i + 1 < std::ssize(samples)) Prefetch(Locate(samples[i + 1]));
    const Place place = Locate(samples[i]);
    std::byte* row = &to[i * sample_bytes];
    if (field_.type.dtype == DType::kI32) {
      ReadIntegers(place, LimitFrom(limits), std::span(reinterpret_cast<int32_t*>(row), elements_),
                   scratch);
      continue;
    }
    const std::span values(reinterpret_cast<float*>(row), elements_);
    Decode(place.part.encoding, place.part.Elements(place.first, elements_, scratch), values);
    if (transform_) transform_->Apply(key, places[i], values, image_scratch);
  }
}

void Column::ReadIntegers(Place place, std::optional<int64_t> limit, std::span<int32_t> to,
                          std::vector<std::byte>& scratch) const {
  Decode(place.part.encoding, place.part.Elements(place.first, std::ssize(to), scratch), to);
  if (as_stored_ && !limit) {
    const auto bad = std::ranges::find(to, kNotAnInt32);
    if (bad == to.end()) return;
    throw BadInput(place.part.path, ": sample ", (place.first + (bad - to.begin())) / elements_,
                   " has an integer beyond ±", INT32_MAX, ". Save the array as floats");
  }
  const AllowedValues allowed = {
      .highest = static_cast<uint32_t>(std::min<int64_t>(limit.value_or(INT64_MAX) - 1, INT32_MAX)),
      .also = role_ == ColumnRole::kTarget ? static_cast<int32_t>(kIgnoredTarget) : 0};
  if (!allowed.ExcludesAny(to)) return;
  const auto bad =
      std::find_if(to.begin(), to.end(), [&](int32_t value) { return allowed.Excludes(value); });
  ThrowBadValue({place.part, place.first + (bad - to.begin())}, limit);
}

void Column::ThrowBadValue(Place place, std::optional<int64_t> limit) const {
  const bool input = role_ == ColumnRole::kInput;
  std::vector<std::byte> scratch;
  std::string message =
      absl::StrCat(place.part.path, ": sample ", place.first / elements_, " has the ",
                   input ? "token " : "label ",
                   ElementText(place.part.encoding, place.part.Elements(place.first, 1, scratch)));
  if (elements_ > 1) absl::StrAppend(&message, " at position ", place.first % elements_);
  absl::StrAppend(&message, ", which is out of range: ", input ? "tokens" : "targets",
                  " must be whole numbers from 0 to ", limit.value_or(INT32_MAX + int64_t{1}) - 1);
  if (limit) {
    absl::StrAppend(&message, ", as the model has ", *limit, input ? " tokens" : " classes");
  }
  if (!input) absl::StrAppend(&message, ", or ", kIgnoredTarget, " to be ignored");
  if (!input && IsFloat(place.part.encoding)) {
    message += ". For real-valued targets, set train.loss to mse or binary_cross_entropy";
  }
  throw BadInput(message);
}

}  // namespace lockstep
