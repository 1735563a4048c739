#pragma once

#include <string>
#include <vector>

namespace lockstep {

// For each file, prints its outputs or its error as a line of JSON. With none, prints the
// operators.
void RunOnnxCases(const std::vector<std::string>& paths);

}  // namespace lockstep
