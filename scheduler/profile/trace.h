#pragma once

#include <span>
#include <string>

#include "proto/profile.pb.h"

namespace lockstep {

// The workers' events in Chrome's trace format, which Perfetto opens, with a process for each rank.
// Both lists are by rank. Past a million events, the later ranks are left out.
std::string TraceJson(std::span<const proto::Profile> profiles, std::span<const std::string> names);

}  // namespace lockstep
