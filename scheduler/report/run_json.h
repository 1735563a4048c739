#pragma once

#include <string>
#include <string_view>

#include "scheduler/coordinator/job_status.h"

// The JSON of a run directory. Numbers read back exactly, and one that is not finite is null.
namespace lockstep {

// A line of metrics.jsonl, with its newline.
std::string MetricsLine(const proto::Metrics& metrics, int workers);

std::string StatusJson(const JobStatus& status);

// Whether a text is the status.json of a finished run.
bool StatusSaysDone(std::string_view text);

}  // namespace lockstep
