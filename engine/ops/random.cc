#include "engine/ops/random.h"

#include <numbers>
#include <numeric>

#include "engine/ops/definition.h"
#include "engine/ops/trigonometry.h"
#include "engine/tensor/context.h"
#include "kernels/base/philox.h"

namespace lockstep {
namespace {

thread_local RandomScope* current_random_scope = nullptr;

kernel::Random RandomOf(const Attributes& attributes) {
  return {static_cast<uint32_t>(attributes.Int("stream")), attributes.Int("offset"),
          attributes.Ints("strides")};
}

const OpDef& kRandom = RegisterOp({
    .name = "random",
    .infer = [](const OpCall& call) -> Types {
      const Shape& shape = call.attributes.Ints("shape");
      Expect(call,
             call.inputs[0] == RandomScope::KeyType() &&
                 RandomOf(call.attributes).strides.size() == shape.size(),
             "a key, and a stride for each axis");
      return {{DType::kF32, shape}};
    },
    .sharding = [](const OpCall& call) { return Einsum("_->...", call); },
    .generator = true,
    .localize =
        [](Attributes& attributes, const Types& shards, const Shape& origin) {
          const auto [stream, offset, strides] = RandomOf(attributes);
          attributes.Set("offset",
                         std::inner_product(origin.begin(), origin.end(), strides.begin(), offset));
          attributes.Set("shape", shards[0].shape);
        },
    .needs_origin = true,
    .kernel = [](const OpCall& call) -> kernel::Any { return RandomOf(call.attributes); },
});

}  // namespace

RandomScope::RandomScope(Tensor key) : key_(std::move(key)), current_(current_random_scope, this) {}

const Tensor& RandomScope::Key() {
  if (current_random_scope == nullptr)
    throw BadInput("random numbers need a key: open a RandomScope first");
  return current_random_scope->key_;
}

Tensor RandomScope::Uniform(const Shape& shape) {
  const Tensor& key = Key();
  RandomScope* const scope = current_random_scope;
  const std::string& path = NameScope::Current();
  const int64_t stream = StreamOf(absl::StrCat(path, "#", scope->draws_[path]++));
  return Apply(kRandom, {key},
               {{"shape", shape},
                {"stream", stream},
                {"offset", 0},
                {"strides", RowMajorStrides(shape)}})[0];
}

// Box and Muller's transform. Half a turn gives the sine the same distribution as a whole one.
Tensor StandardNormal(const Shape& shape) {
  const Tensor for_radius = RandomScope::Uniform(shape);
  const Tensor for_angle = RandomScope::Uniform(shape);
  const Tensor radius = Sqrt(-2 * Log(1 - for_radius));
  return radius * SineOfSmallAngle((for_angle - 0.5) * std::numbers::pi);
}

Tensor Dropout(const Tensor& x, double p) {
  if (!(p >= 0 && p <= 1)) throw BadInput("a dropout of ", p, " is not a probability");
  if (p == 0) return x;
  const Tensor kept = LessEqual(p, RandomScope::Uniform(x.shape()));
  return Where(kept, x * (p < 1 ? 1 / (1 - p) : 0), 0);
}

}  // namespace lockstep
