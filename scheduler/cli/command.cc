#include "scheduler/cli/command.h"

#include <gflags/gflags.h>
#include <glog/logging.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <new>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/signals.h"
#include "kernels/base/os/terminal.h"

namespace lockstep {
namespace {

using Argument = std::vector<std::string>::const_iterator;

std::string WrittenName(const gflags::CommandLineFlagInfo& flag) {
  return absl::StrReplaceAll(flag.name, {{"_", "-"}});
}

// Sets the flag at `argument`, and returns the last argument that it used.
Argument SetFlag(const CommandSpec& spec, Argument argument, Argument end, CommandLine& line) {
  const std::string& text = *argument;
  const size_t equals = text.find('=');
  const std::string written = text.substr(0, equals);
  const std::string name = written.substr(written.starts_with("--") ? 2 : 1);
  gflags::CommandLineFlagInfo flag;
  if (!gflags::GetCommandLineFlagInfo(name.c_str(), &flag) || flag.filename != spec.flags_file) {
    throw BadInput("unknown flag ", written, ". See ", spec.name, " --help");
  }
  std::string value = "true";
  if (equals != std::string::npos) {
    value = text.substr(equals + 1);
  } else if (flag.type != "bool") {
    if (++argument == end) throw BadInput(written, " needs a value");
    value = *argument;
  }
  if (gflags::SetCommandLineOption(name.c_str(), value.c_str()).empty()) {
    throw BadInput(written, " cannot be \"", value, "\"");
  }
  line.flags[WrittenName(flag)].push_back(value);
  return argument;
}

std::string Help(const CommandSpec& spec) {
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  std::erase_if(flags, [&](const auto& flag) {
    return flag.filename != spec.flags_file || flag.description.empty();
  });
  flags.push_back({.name = "help", .description = "Show this help"});
  std::string help = absl::StrCat(spec.usage, "\nFlags:\n");
  for (const gflags::CommandLineFlagInfo& flag : flags) {
    absl::StrAppendFormat(&help, "  --%-14s %s\n", WrittenName(flag), flag.description);
  }
  return help;
}

void PrepareProcess(const char* name) {
  ReserveStandardStreams();
  IgnoreWriteSignals();
  FLAGS_logtostderr = true;
  google::InitGoogleLogging(name);
  google::InstallFailureSignalHandler();
  std::signal(SIGTERM, SIG_DFL);  // glog takes it for a crash.
  if (ProcessId() != 1) return;
  // The first process of a container never gets a signal that it does not handle.
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int number) { std::_Exit(128 + number); });
}

}  // namespace

CommandLine ParseCommandLine(const CommandSpec& spec, const std::vector<std::string>& arguments) {
  CommandLine line = {.arguments = arguments};
  for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
    if (*argument == "--") {
      line.operands.insert(line.operands.end(), argument + 1, arguments.end());
      break;
    }
    if (*argument == "--help" || *argument == "-h") {
      line.wants_help = true;
    } else if (argument->size() > 1 && argument->front() == '-') {
      argument = SetFlag(spec, argument, arguments.end(), line);
    } else {
      line.operands.push_back(*argument);
    }
  }
  return line;
}

void ExitNow(int code) {
  std::fflush(nullptr);
  std::_Exit(code);
}

void RunCommand(const CommandSpec& spec, const std::vector<std::string>& arguments,
                const std::function<int(const CommandLine&)>& main) {
  PrepareProcess(spec.name);
  int code = ExitCodeOf(ErrorKind::kFailed);
  try {
    const CommandLine line = ParseCommandLine(spec, arguments);
    if (line.wants_help) std::cout << Help(spec);
    code = line.wants_help ? 0 : main(line);
  } catch (const Error& error) {
    std::cerr << absl::StrCat(spec.name, ": ", error.what(),
                              "\n");  // In one write, beside other ranks'.
    code = ExitCodeOf(error.kind());
  } catch (const std::bad_alloc&) {
    std::cerr << spec.name << ": out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << spec.name << ": " << error.what() << '\n';
  }
  ExitNow(code);
}

}  // namespace lockstep
