#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "kernels/base/error.h"

namespace lockstep {

// Where each key of a job was written, so that a check made much later can still name the line.
// Keys are dotted, with list positions from 0: "model.layers.2.linear.features".
class Origins {
 public:
  explicit Origins(std::string file = "job") : file_(std::move(file)) {}

  void Record(const std::string& key, std::string place) { places_[key] = std::move(place); }

  // Such as "job.yaml:14:3" or "command line". A key that was left out has the place of the
  // nearest section around it, or else the file's name.
  std::string Of(std::string_view key) const;

  // A kBadInput error whose message starts with the key's place.
  template <typename... Parts>
  Error ErrorAt(std::string_view key, const Parts&... parts) const {
    return BadInput(Of(key), ": ", parts...);
  }

 private:
  std::string file_;
  std::map<std::string, std::string, std::less<>> places_;
};

}  // namespace lockstep
