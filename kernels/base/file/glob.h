#pragma once

#include <string>
#include <vector>

namespace lockstep {

// The files that match `pattern`, sorted by their bytes; possibly none. `*`, `?` and `[...]` match
// within a name and skip hidden ones, and `**` matches any depth of folders. A part of the pattern
// that exists as written is taken as written, so a folder may be called "run[1]".
std::vector<std::string> ExpandGlob(const std::string& pattern);

}  // namespace lockstep
