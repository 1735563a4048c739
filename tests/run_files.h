#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

// Reads run directories as a user's script would. Paths are relative to the test's folder.
namespace lockstep {

// Empty if there is no such file.
std::string ReadText(const std::string& name);
int Occurrences(const std::string& text, const std::string& part);
bool Exists(const std::string& name);
// The contents of every file under a folder, by relative path.
std::map<std::string, std::string> ReadFolder(const std::string& folder);
std::map<std::string, std::string> ReadRunButCheckpoints(const std::string& run = "run");

// An empty object before there is one.
nlohmann::json Status(const std::string& run = "run");
std::vector<int> WorkerPids(const std::string& run = "run");

// The lines of metrics.jsonl with that event, and one key of each.
std::vector<nlohmann::json> Events(const std::string& event, const std::string& run = "run");
std::vector<float> Series(const std::string& event, const std::string& key,
                          const std::string& run = "run");

}  // namespace lockstep
