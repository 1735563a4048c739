// Generated source goes to the host's compiler, which $EMULATOR_CXX names, in place of NVRTC.
#include "kernels/cuda/runtime/compiler.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/os/library.h"
#include "kernels/base/os/process.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/emulator/state.h"

namespace lockstep::cuda {

emulator::Module emulator::CompileModule(const std::string& source, const std::string& overrides) {
  const char* compiler = std::getenv("EMULATOR_CXX");
  if (compiler == nullptr) throw Failure("the emulator runs only under Bazel's tests");
  const std::string stem = absl::StrCat(std::getenv("TEST_TMPDIR"), "/module-", RandomToken());
  const std::string root = absl::StrCat(std::getenv("TEST_SRCDIR"), "/lockstep");
  ReplaceFile(stem + ".cc", source);
  // A GPU faults on a misaligned vector, and a host would not.
  SpawnOptions options = {
      .command = {compiler, "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden",
                  "-ffp-contract=off", "-fsanitize=alignment", "-fsanitize-trap=alignment",
                  "-I" + (overrides.empty() ? root : overrides), "-I" + root, "-o", stem + ".so",
                  stem + ".cc", "-lm"},
      .output = stem + ".log"};
#ifdef __SANITIZE_ADDRESS__
  options.command.emplace_back("-fsanitize=address");
#endif
  if (ChildProcess(options).Wait() != ExitStatus{}) {
    std::ostringstream log;
    log << std::ifstream(options.output).rdbuf();
    throw Failure("the host cannot compile ", stem, ".cc:\n", log.view());
  }
  return SharedLibrary(stem + ".so").Find<Module()>("LockstepModule")();
}

// All in one file, since starting the compiler takes longer than a kernel does.
std::vector<std::string> CompileKernels(std::span<const std::string> sources, int /*capability*/) {
  std::string text = "#include \"kernels/cuda/emulator/cuda_on_host.h\"\n";
  std::string list;
  for (size_t i = 0; i < sources.size(); ++i) {
    text += absl::StrReplaceAll(sources[i], {{" Generated(", absl::StrCat(" Generated", i, "(")}});
    absl::StrAppend(&list, "Describe<Generated", i, ">(\"Generated\", Generated", i, "),\n");
  }
  emulator::Module module =
      emulator::CompileModule(absl::StrCat(text, "LOCKSTEP_MODULE(", list, ")\n"));
  std::vector<std::string> images;
  images.reserve(sources.size());
  for (module.count = 1; images.size() < sources.size(); ++module.kernels)
    images.push_back(emulator::ImageOf(module));
  return images;
}

std::string CompilerVersion() { return "emulated"; }

}  // namespace lockstep::cuda
