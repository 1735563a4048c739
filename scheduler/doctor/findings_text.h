#pragma once

#include <string>
#include <vector>

#include "scheduler/doctor/doctor.h"

namespace lockstep {

// A few lines for a person. Only the checks that failed are listed.
std::string ToText(const Finding& finding);
std::string ToJson(const std::vector<Finding>& findings);

}  // namespace lockstep
