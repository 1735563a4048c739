#pragma once

#include <string>

namespace lockstep {

// Where the ranks of a group find each other. It is safe to call from several threads.
class Store {
 public:
  virtual ~Store() = default;

  virtual void Set(const std::string& key, const std::string& value) = 0;
  // Blocks until some rank has set the key. Throws if the wait is aborted.
  virtual std::string Get(const std::string& key) = 0;
};

}  // namespace lockstep
