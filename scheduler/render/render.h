#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct RenderRequest {
  std::string job_file;
  std::vector<std::string> overrides;  // KEY=VALUE
  std::optional<int> nodes;            // By default, as many as the job's workers need.
  int gpus_per_node = 0;
  std::string grace;                   // A duration: from the warning signal to the kill.
  std::optional<std::string> metrics;  // :PORT

  // For Kubernetes.
  std::string image;
  std::string volume;  // CLAIM:PATH
  std::vector<std::string> env_from;

  // For Slurm.
  std::vector<std::string> sbatch;
  std::string trainctl;  // The path that the script runs.
};

struct Rendering {
  std::string text;
  std::vector<std::string> warnings;
};

// Both check the job file but open none of its inputs, which may be only on the cluster. They throw
// kBadInput.
Rendering RenderForKubernetes(const RenderRequest& request);
Rendering RenderForSlurm(const RenderRequest& request);

}  // namespace lockstep
