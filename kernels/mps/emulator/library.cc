// Metal source goes to the host's compiler, behind a stand-in for <metal_stdlib>.
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/gpu/emulator/host_compiler.h"
#include "kernels/mps/emulator/emulator.h"
#include "kernels/mps/emulator/objects.h"

namespace lockstep::mps::emulator {
namespace {

std::pair<std::string_view, std::string_view> planted;

class Library final : public api::Library {
 public:
  explicit Library(gpu::emulator::Module module) : module_(module) {}

  std::unique_ptr<api::Pipeline> Find(const std::string& name) const override {
    for (const gpu::emulator::HostKernel& kernel : std::span(module_.kernels, module_.count)) {
      if (kernel.name != name) continue;
      ++Count().pipelines;
      auto pipeline = std::make_unique<Pipeline>();
      pipeline->module = module_;
      pipeline->kernel = kernel;
      return pipeline;
    }
    throw std::runtime_error("there is no kernel " + name);
  }

 private:
  gpu::emulator::Module module_;
};

// The lines that define kernels, made to list them instead.
std::string ListKernels(std::string_view source) {
  std::string list;
  for (const std::string_view line : absl::StrSplit(source, '\n')) {
    if (absl::StartsWith(line, "#include \""))
      throw std::runtime_error(absl::StrCat("file not found: ", line));
    if (absl::StartsWith(line, "GPU_ENTRY(") || absl::EndsWith(line, "(GPU_ENTRY)"))
      absl::StrAppend(&list, absl::StrReplaceAll(line, {{"GPU_ENTRY", "LOCKSTEP_KERNEL"}}), "\n");
  }
  return list;
}

}  // namespace

void PlantFault(std::string_view right, std::string_view wrong) { planted = {right, wrong}; }

std::unique_ptr<api::Library> CompileLibrary(std::string source) {
  ++Count().libraries;
  if (!planted.first.empty()) absl::StrReplaceAll({planted}, &source);
  // The stand-in makes a macro of that word.
  absl::StrReplaceAll({{"[[threadgroup(0)]]", ""}}, &source);
  absl::StrAppend(&source, "#include <metal_module>\nLOCKSTEP_MODULE(", ListKernels(source), ")\n");
  // Only attention runs for longer than the optimizer would.
  const char* level = absl::StrContains(source, "RunAttention") ? "-O1" : "-O0";
  return std::make_unique<Library>(gpu::emulator::CompileModule(
      source, {level, "-w", "-fsingle-precision-constant", "-nostdinc", "-isystem",
               gpu::emulator::SourceRoot() + "/kernels/mps/emulator/include"}));
}

}  // namespace lockstep::mps::emulator
