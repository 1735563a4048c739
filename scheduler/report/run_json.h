#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "scheduler/coordinator/job_status.h"

// The JSON of a run directory. Numbers read back exactly, and one that is not finite is null.
namespace lockstep {

// A line of metrics.jsonl, with its newline.
std::string MetricsLine(const proto::Metrics& metrics, int workers);

std::string StatusJson(const JobStatus& status);

// Nothing unless the text is a status.json.
std::optional<JobStatus> ParseStatus(std::string_view text);

const char* StateName(JobState state);

// What `trainctl generate --json` prints.
std::string GeneratedJson(const std::string& text, const std::vector<int32_t>& tokens);

}  // namespace lockstep
