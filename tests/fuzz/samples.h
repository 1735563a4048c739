#pragma once

#include <string>
#include <vector>

// Small, good files that between them use most of what each format has.
namespace lockstep::fuzz {

std::vector<std::string> SampleImages();
std::vector<std::string> SampleTokenizers();
std::vector<std::string> SampleTemplates();
std::vector<std::string> SampleLines();
std::vector<std::string> SampleConfigs();

}  // namespace lockstep::fuzz
