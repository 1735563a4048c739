#pragma once

#include <chrono>
#include <string>

namespace lockstep {

struct GroupOptions {
  int rank = 0;
  int size = 1;
  std::string key_prefix;             // Keeps groups and generations apart in the store.
  std::string address = "127.0.0.1";  // This rank listens here.
  std::chrono::milliseconds deadline = std::chrono::minutes(30);  // For each collective.
};

}  // namespace lockstep
