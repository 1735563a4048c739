// Generated source goes to the host's compiler in place of NVRTC.
#include "kernels/cuda/runtime/compiler.h"

#include "absl/strings/str_cat.h"
#include "kernels/cuda/emulator/state.h"
#include "kernels/gpu/codegen/generate.h"
#include "kernels/gpu/emulator/host_compiler.h"

namespace lockstep::cuda {

// All in one file, since starting the compiler takes longer than a kernel does.
std::vector<std::string> CompileKernels(std::span<const std::string> sources, int /*capability*/) {
  std::string text = "#include \"kernels/cuda/emulator/cuda_on_host.h\"\n";
  std::string list;
  for (size_t i = 0; i < sources.size(); ++i) {
    text += gpu::Renamed(sources[i], absl::StrCat("Generated", i));
    absl::StrAppend(&list, "Describe<Generated", i, ">(\"Generated\", Generated", i, "),\n");
  }
  emulator::Module module =
      gpu::emulator::CompileModule(absl::StrCat(text, "LOCKSTEP_MODULE(", list, ")\n"));
  std::vector<std::string> images;
  images.reserve(sources.size());
  for (module.count = 1; images.size() < sources.size(); ++module.kernels)
    images.push_back(emulator::ImageOf(module));
  return images;
}

std::string CompilerVersion() { return "emulated"; }

}  // namespace lockstep::cuda
