#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

struct PlanRequest {
  enum class Form : uint8_t { kText, kJson, kDot };

  std::string job_file;
  std::vector<std::string> overrides;
  std::string cluster_file;  // Empty for the workers that a launch from here would have.
  Form form = Form::kText;
  std::string build;
};

struct ShownPlan {
  std::string text;
  std::vector<std::string> warnings;
};

// What a launch would do. It starts no worker, and writes nothing but the cache of rates.
ShownPlan ShowPlan(const PlanRequest& request);

}  // namespace lockstep
