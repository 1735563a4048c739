#include "engine/planning/effort.h"

#include <algorithm>
#include <cmath>

#include "proto/machine.pb.h"

namespace lockstep {
namespace {

constexpr double kTranscendental = 8;

double AdditionsIn(const Expr& expr) {
  double additions = 0;
  for (const Instruction& instruction : expr.code) {
    using enum ExprOp;
    const ExprOp op = instruction.op;
    if (op == kInput || op == kConstant) continue;
    const bool is_transcendental =
        (op >= kExp && op <= kGeluTanhSlope && op != kSqrt && op != kRelu) || op == kPow;
    const double simple = op == kDiv || op == kSqrt ? 2 : 1;
    additions += is_transcendental ? kTranscendental : simple;
  }
  return additions;
}

double ElementsIn(const TensorDesc& desc) { return static_cast<double>(desc.elements()); }

// Each element of the image on the side of the output channels meets one filter.
double ConvolutionFlops(const TensorDesc& image, const TensorDesc& weight) {
  return 2 * ElementsIn(image) * ElementsIn(weight) /
         static_cast<double>(std::max<int64_t>(weight.shape[0], 1));
}

double AttentionFlops(const kernel::Attention& op, const TensorDesc& q, const TensorDesc& k) {
  return (op.causal ? 2 : 4) * ElementsIn(q) * static_cast<double>(k.shape[2]);
}

Effort ArithmeticOf(const KernelSpec& spec) {
  using namespace kernel;
  const std::vector<TensorDesc>& in = spec.inputs;
  const TensorDesc& out = spec.outputs[0];
  const Any& op = spec.op;
  if (const auto* map = std::get_if<Elementwise>(&op))
    return {.elementwise = ElementsIn(out) * AdditionsIn(map->expr)};
  if (const auto* sum = std::get_if<Reduce>(&op))
    return {.elementwise = ElementsIn(in[0]) * (1 + AdditionsIn(sum->expr))};
  if (IsAnyOf<kernel::Matmul>(op))
    return {.matmul = 2 * ElementsIn(out) * static_cast<double>(in[0].shape.back())};
  if (IsAnyOf<Conv>(op)) return {.convolution = ConvolutionFlops(out, in[1])};
  if (IsAnyOf<ConvInputGrad>(op)) return {.convolution = ConvolutionFlops(in[0], in[1])};
  if (IsAnyOf<ConvWeightGrad>(op)) return {.convolution = ConvolutionFlops(in[1], out)};
  if (const auto* forward = std::get_if<kernel::Attention>(&op))
    return {.attention = AttentionFlops(*forward, in[0], in[1])};
  if (const auto* backward = std::get_if<AttentionGrad>(&op))
    return {.attention = 2.5 * AttentionFlops(*backward, in[1], in[2])};
  if (IsAnyOf<Copy, kernel::Gather, ScatterAdd>(op)) return {};
  double largest = ElementsIn(out);
  for (const TensorDesc& input : in) largest = std::max(largest, ElementsIn(input));
  const bool is_costly =
      IsAnyOf<Random, kernel::Softmax, kernel::CrossEntropy, CrossEntropyGrad>(op);
  return {.elementwise = largest * (is_costly ? kTranscendental : 4)};
}

}  // namespace

Effort& Effort::operator+=(const Effort& other) {
  matmul += other.matmul;
  convolution += other.convolution;
  attention += other.attention;
  elementwise += other.elementwise;
  bytes += other.bytes;
  launches += other.launches;
  return *this;
}

Effort EffortOf(const KernelSpec& spec) {
  Effort effort = ArithmeticOf(spec);
  effort.launches = 1;
  const auto bytes_of = [](const TensorDesc& desc) {
    return static_cast<double>(std::min(desc.span_bytes(), desc.elements() * SizeOf(desc.dtype)));
  };
  for (const TensorDesc& output : spec.outputs) effort.bytes += bytes_of(output);
  if (kernel::IsAnyOf<kernel::Gather>(spec.op)) {  // It reads only the rows that it gives.
    effort.bytes *= 2;
    return effort;
  }
  for (const TensorDesc& input : spec.inputs) effort.bytes += bytes_of(input);
  return effort;
}

Pace::Pace(const proto::Machine& machine, bool bf16, double step_bytes) {
  const auto inverse = [](double rate) { return rate > 0 ? 1 / rate : 0; };
  const proto::Machine::Products& products = bf16 ? machine.bf16() : machine.f32();
  const double missed = machine.has_cache_bandwidth()
                            ? std::clamp(std::log(step_bytes / kCachedBytes) /
                                             std::log(kUncachedBytes / kCachedBytes),
                                         0.0, 1.0)
                            : 1;
  seconds_each_ = {
      inverse(products.matmul()),
      inverse(products.convolution()),
      inverse(products.attention()),
      inverse(machine.elementwise()),
      std::lerp(inverse(machine.cache_bandwidth()), inverse(machine.bandwidth()), missed),
      machine.launch()};
}

double Pace::Seconds(const Effort& effort) const {
  return effort.matmul * seconds_each_.matmul + effort.convolution * seconds_each_.convolution +
         effort.attention * seconds_each_.attention +
         effort.elementwise * seconds_each_.elementwise + effort.bytes * seconds_each_.bytes +
         effort.launches * seconds_each_.launches;
}

}  // namespace lockstep
