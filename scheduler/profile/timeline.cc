#include "scheduler/profile/timeline.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "engine/planning/effort.h"

namespace lockstep {
namespace {

std::string OpOf(const Step& step) {
  constexpr std::array kCollectives = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all"};
  if (step.kind == Step::Kind::kKernel) return std::string(kernel::NameOf(step.spec.op));
  return absl::StrCat(kCollectives.at(static_cast<size_t>(step.collective.kind)), " (",
                      step.collective.group, ")");
}

// The first result, and what it comes from.
std::string ShapesOf(const KernelSpec& spec) {
  const auto text = [](const TensorDesc& desc) {
    return absl::StrCat(NameOf(desc.dtype), ToString(desc.shape));
  };
  std::string shapes = text(spec.outputs[0]);
  if (kernel::IsAnyOf<kernel::Elementwise>(spec.op)) return shapes;
  for (size_t i = 0; i < std::min<size_t>(spec.inputs.size(), 2); ++i)
    absl::StrAppend(&shapes, i == 0 ? " from " : ", ", text(spec.inputs[i]));
  return shapes;
}

}  // namespace

Timeline::Timeline() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  profile_.set_origin(std::chrono::nanoseconds(now).count());
}

void Timeline::OnStep(const Step& step, Clock::time_point begin) {
  const Clock::time_point end = Clock::now();
  const auto [place, is_new] = places_.try_emplace(&step);
  if (is_new) place->second = Describe(step);
  Record(place->second, begin, end);
}

void Timeline::OnHandOver(int64_t bytes, Clock::time_point begin) {
  Record({hand_over_.activity, 0, static_cast<double>(bytes)}, begin, Clock::now());
}

void Timeline::OnBatch(Clock::time_point begin) { Record(data_, begin, Clock::now()); }

void Timeline::OnTrainingStep(Clock::time_point begin) { Record(whole_, begin, Clock::now()); }

Timeline::Place Timeline::Add(proto::Profile::Activity::Kind kind, const std::string& op) {
  proto::Profile::Activity& activity = *profile_.add_activities();
  activity.set_kind(kind);
  activity.set_op(op);
  return {profile_.activities_size() - 1};
}

Timeline::Place Timeline::Describe(const Step& step) {
  using Activity = proto::Profile::Activity;
  const bool is_kernel = step.kind == Step::Kind::kKernel;
  Place place = Add(is_kernel ? Activity::KERNEL : Activity::COLLECTIVE, OpOf(step));
  Activity& activity = *profile_.mutable_activities(place.activity);
  activity.set_shapes(ShapesOf(step.spec));
  activity.set_module(step.scope);
  activity.set_backward(step.section.backward);
  if (is_kernel) {
    const Effort effort = EffortOf(step.spec);
    place.flops = effort.matmul + effort.convolution + effort.attention;
    place.bytes = effort.bytes;
  } else if (step.kind == Step::Kind::kStart) {
    place.bytes = static_cast<double>(step.spec.inputs[0].span_bytes());
  }
  return place;
}

void Timeline::Record(const Place& place, Clock::time_point begin, Clock::time_point end) {
  if (profile_.activities(whole_.activity).calls() < kTracedSteps &&
      profile_.event_activities_size() < kMostEvents) {
    profile_.add_event_activities(place.activity);
    profile_.add_event_begins(std::chrono::nanoseconds(begin - origin_).count());
    profile_.add_event_lengths(std::chrono::nanoseconds(end - begin).count());
  }
  proto::Profile::Activity& activity = *profile_.mutable_activities(place.activity);
  activity.set_calls(activity.calls() + 1);
  activity.set_seconds(activity.seconds() + std::chrono::duration<double>(end - begin).count());
  activity.set_flops(activity.flops() + place.flops);
  activity.set_bytes(activity.bytes() + place.bytes);
}

}  // namespace lockstep
