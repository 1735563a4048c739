#include "scheduler/profile/trace.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace lockstep {
namespace {

std::string Members(const nlohmann::json& object) {
  const std::string text = object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return text.substr(1, text.size() - 2);
}

// What all the events of an activity have in common.
std::string SharedMembers(const proto::Profile::Activity& activity, size_t rank) {
  nlohmann::json event = {
      {"name", activity.op()},
      {"cat", absl::AsciiStrToLower(proto::Profile::Activity::Kind_Name(activity.kind()))},
      {"ph", "X"},
      {"pid", rank},
      {"tid", 0}};
  if (!activity.shapes().empty()) {
    event["args"] = {{"module", activity.module()},
                     {"shapes", activity.shapes()},
                     {"backward", activity.backward()}};
  }
  return Members(event);
}

}  // namespace

std::string TraceJson(std::span<const proto::Profile> profiles,
                      std::span<const std::string> names) {
  constexpr int64_t kMostEvents = 1'000'000;
  const int64_t start = std::ranges::min_element(profiles, {}, &proto::Profile::origin)->origin();
  std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)";
  int64_t events = 0;
  for (size_t rank = 0; rank < profiles.size() && events < kMostEvents; ++rank) {
    const proto::Profile& profile = profiles[rank];
    absl::StrAppend(&text, rank == 0 ? "" : ",", "\n{",
                    Members({{"name", "process_name"},
                             {"ph", "M"},
                             {"pid", rank},
                             {"args", {{"name", names[rank]}}}}),
                    "}");
    std::vector<std::string> shared;
    for (const auto& activity : profile.activities())
      shared.push_back(SharedMembers(activity, rank));
    for (int i = 0; i < profile.event_activities_size(); ++i, ++events) {
      const int64_t begin = profile.origin() - start + profile.event_begins(i);
      absl::StrAppendFormat(
          &text, ",\n{%s,\"ts\":%.3f,\"dur\":%.3f}", shared.at(profile.event_activities(i)),
          static_cast<double>(begin) / 1e3, static_cast<double>(profile.event_lengths(i)) / 1e3);
    }
  }
  return text + "\n]}\n";
}

}  // namespace lockstep
