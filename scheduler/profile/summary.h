#pragma once

#include <span>
#include <string>
#include <vector>

#include "proto/profile.pb.h"

namespace lockstep {

// Where a step's time goes. Every figure is for one step, and is the mean over the workers.
struct ProfileSummary {
  struct Row {
    std::string name;
    double calls = 0;
    double seconds = 0;
    double flops = 0;
    double bytes = 0;
  };
  struct Shares {
    double step = 0;
    double kernels = 0;
    double collectives = 0;
    double data = 0;
  };

  int64_t steps = 0;
  Shares seconds;
  std::vector<Shares> workers;  // By rank.
  // The slowest first.
  std::vector<Row> by_op;
  std::vector<Row> by_module;
  std::vector<Row> by_kernel;  // An op with its shapes.
};

// The profiles are by rank.
ProfileSummary Summarize(std::span<const proto::Profile> profiles);

// Tables of the largest items.
std::string ProfileText(const ProfileSummary& summary);
// Everything.
std::string ProfileJson(const ProfileSummary& summary);

}  // namespace lockstep
