#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// Opens /dev/null as any of stdin, stdout and stderr that is closed. Otherwise the next file to be
// opened would take its place, and have messages written into it.
void ReserveStandardStreams();

// Lets go of the terminal or pipes that this process started with. stderr is appended to a file.
void LeaveStandardStreams(const std::string& error_file);

// In columns; nothing if stdout is not a terminal that can redraw a line.
std::optional<int> TerminalWidth();

// Writes a short text to stdout, or drops it if the reader is gone or has stopped reading.
void PrintWithoutWaiting(std::string_view text);

bool HasControllingTerminal();

}  // namespace lockstep
