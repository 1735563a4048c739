#pragma once

#include <string>
#include <string_view>

// The process's log, for operators. Each line is written at once. Until one of the first two
// functions is called, lines go nowhere.
namespace lockstep {

void LogToFile(const std::string& path);
void LogToStandardError();

void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

}  // namespace lockstep
