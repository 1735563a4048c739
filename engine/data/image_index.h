#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/data/source.h"

namespace lockstep {

// Where each image of a data set lies, in file order. No image has been opened.
struct ImageIndex {
  struct Entry {
    int64_t file = 0;
    int64_t offset = 0;
    int64_t bytes = -1;  // The whole file.
    float label = 0;
    std::string member;  // Its name in an archive, or its number in a batch file.
  };

  std::vector<std::string> files;
  std::vector<Entry> entries;
  std::vector<std::string> labels;
  std::vector<std::string> faults;  // Of the samples that are left out, under skip_bad.

  std::string Where(const Entry& entry) const {
    return entry.member.empty() ? files[entry.file] : files[entry.file] + ": " + entry.member;
  }
};

inline constexpr int64_t kCifarSide = 32;  // Its entries are three planes of bare pixels.

// Throws kBadInput.
ImageIndex IndexImages(const SourceRequest& request);

}  // namespace lockstep
