#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/coordinator/outcome.h"

// What trainctl and traind have in common.
namespace lockstep {

struct CommandSpec {
  const char* name;
  std::string_view usage;  // Starts the help, which goes on with the flags.
  // __FILE__ of the source that defines the flags. Those of libraries are not for users, and
  // the help leaves out any that has no description.
  std::string_view flags_file;
};

struct CommandLine {
  std::vector<std::string> operands;
  // The flags that were given, as they are written in the help. One may be given several times.
  std::map<std::string, std::vector<std::string>> flags;
  std::vector<std::string> arguments;  // All, as they came.
  bool wants_help = false;
};

// Sets the flags, which may stand anywhere before `--`. Throws kBadInput for a bad one, where
// gflags' own parser would exit with 1.
CommandLine ParseCommandLine(const CommandSpec& spec, const std::vector<std::string>& arguments);

// Ends the process without running destructors, so threads that are still busy cannot delay it.
[[noreturn]] void ExitNow(int code);

// Prepares the process, parses its arguments, and exits with what `main` returns. Whatever it
// throws becomes a message on stderr and an exit code.
[[noreturn]] void RunCommand(const CommandSpec& spec, const std::vector<std::string>& arguments,
                             const std::function<int(const CommandLine&)>& main);

}  // namespace lockstep
