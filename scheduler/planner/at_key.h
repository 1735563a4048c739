#pragma once

#include <string_view>

#include "scheduler/job/job_file.h"

namespace lockstep {

// Runs a part of the engine, which knows no job file, and puts `key`'s place before its complaint.
template <typename Action>
auto AtKey(const LoadedJob& loaded, std::string_view key, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    const std::string_view message = error.what();
    for (int layer = 0; layer < loaded.job.model().sequential().layers_size(); ++layer) {
      // A layer names its own place.
      if (message.starts_with(loaded.origins.Of(absl::StrCat("model.layers.", layer)) + ":")) throw;
    }
    throw loaded.origins.ErrorAt(key, message);
  }
}

}  // namespace lockstep
