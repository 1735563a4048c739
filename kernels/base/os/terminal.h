#pragma once

#include <optional>
#include <string_view>

namespace lockstep {

// Opens /dev/null as any of stdin, stdout and stderr that is closed. Otherwise the next file to be
// opened would take its place, and have messages written into it.
void ReserveStandardStreams();

// In columns; nothing if stdout is not a terminal that can redraw a line.
std::optional<int> TerminalWidth();

// Writes a short text to stdout, or drops it if the reader is gone or has stopped reading.
void PrintWithoutWaiting(std::string_view text);

}  // namespace lockstep
