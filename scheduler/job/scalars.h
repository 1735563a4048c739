#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "scheduler/job/yaml_tree.h"

// The ways people spell values. Each parser gives nothing for text that is not of its type.
namespace lockstep {

// Finite only: "2e-5", ".5", "+1_000".
std::optional<double> ParseNumber(std::string_view text);
// Also "1e3", "10.0" and "0x10". A leading zero does not mean octal.
std::optional<int64_t> ParseInteger(std::string_view text);
// True, yes or on, and their opposites, in any case.
std::optional<bool> ParseBool(std::string_view text);
// "500ms", "1h30m", or a number of seconds.
std::optional<double> ParseSeconds(std::string_view text);
std::string SecondsText(double seconds);
// One of the two is set.
struct Interval {
  std::optional<int64_t> steps;
  std::optional<double> seconds;
};
// "500" is steps, and "500s" is time. Both are above 0.
std::optional<Interval> ParseInterval(std::string_view text);
// "900MiB", "1.5 GB", "2Gi", or a number of bytes. "2G" is 2GiB, as in Slurm and Docker.
std::optional<double> ParseBytes(std::string_view text);
std::string ExactBytesText(double bytes);

// Replaces each ${NAME} from the environment, and each $${ by ${.
std::string ExpandVariables(std::string_view text, const Place& place);
// Text that ExpandVariables turns into `text`.
std::string EscapeVariables(std::string_view text);

// Expands a leading ~, and resolves a relative path against `folder`, which is absolute.
std::string AbsolutePath(std::string_view path, const std::string& folder, const Place& place);
// Whether a path is that folder or under it. Both are as AbsolutePath gives them.
bool LiesIn(std::string_view path, std::string_view folder);

}  // namespace lockstep
