#include "kernels/gpu/emulator/host_compiler.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/str_join.h"
#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/file/disk_cache.h"
#include "kernels/base/os/library.h"
#include "kernels/base/os/process.h"

namespace lockstep::gpu::emulator {
namespace {

const char* Variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw Failure("the emulator runs only under Bazel's tests");
  return value;
}

void Compile(const std::string& source, const std::vector<std::string>& flags,
             const std::string& library) {
  const std::string stem = absl::StrCat(library, "-", RandomToken());
  ReplaceFile(stem + ".cc", source);
  // A GPU faults on a misaligned vector, and a host would not.
  SpawnOptions options = {
      .command = {Variable("EMULATOR_CXX"), "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden",
                  "-ffp-contract=off", "-fno-strict-aliasing", "-fsanitize=alignment",
                  "-fsanitize-trap=alignment"},
      .output = stem + ".log"};
  std::vector<std::string>& command = options.command;
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {"-I" + SourceRoot(), "-o", stem + ".so", stem + ".cc", "-lm"});
#ifdef __SANITIZE_ADDRESS__
  command.emplace_back("-fsanitize=address");
#endif
  if (ChildProcess(options).Wait() != ExitStatus{}) {
    std::ostringstream log;
    log << std::ifstream(options.output).rdbuf();
    throw Failure("the host cannot compile ", stem, ".cc:\n", log.view());
  }
  std::filesystem::rename(stem + ".so", library);
}

}  // namespace

std::string SourceRoot() { return absl::StrCat(Variable("TEST_SRCDIR"), "/lockstep"); }

Module CompileModule(const std::string& source, const std::vector<std::string>& flags) {
  const std::string library = absl::StrCat(Variable("TEST_TMPDIR"), "/module-",
                                           DiskCache::Digest(absl::StrJoin(flags, " ") + source));
  if (!std::filesystem::exists(library)) Compile(source, flags, library);
  return SharedLibrary(library).Find<Module()>("LockstepModule")();
}

}  // namespace lockstep::gpu::emulator
