#pragma once

#include <functional>
#include <ostream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::fuzz {

// Parsers that are fed the same bytes.
struct Target {
  std::string name;
  std::vector<std::string> seeds;  // Each is good input.
  // False if all refuse the input. A refusal is an Error, and anything else thrown is a fault.
  std::function<bool(std::string_view input)> accepts;
};

inline void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

std::vector<Target> DataTargets();
std::vector<Target> ModelTargets();
std::vector<Target> JobTargets();
Target OnnxTarget();
std::vector<Target> AllTargets();

bool Accepted(const std::function<void()>& parse);

// This process's own folder, and a file written in it.
const std::string& ScratchFolder();
std::string ScratchFile(const std::string& name, std::string_view contents);

// Changes to bytes seldom leave JSON whole, so this removes or replaces one of its values. Other
// text comes back as it is.
std::string MutateJson(std::string_view text, std::mt19937& random);

}  // namespace lockstep::fuzz
