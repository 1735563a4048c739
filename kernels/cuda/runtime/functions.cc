#include "kernels/cuda/runtime/functions.h"

#include <utility>

#include "kernels/base/error.h"
#include "kernels/cuda/runtime/compiler.h"
#include "kernels/cuda/runtime/embedded.h"
#include "kernels/gpu/codegen/generate.h"

namespace lockstep::cuda {

void Functions::CheckLimits(const gpu::Grid& grid, size_t /*argument_bytes*/) const {
  constexpr int64_t kMostBlocksY = 65535;
  constexpr unsigned kMostSharedBytes = 48 << 10;  // Without asking for more.
  if (grid.blocks < 1 || grid.blocks > INT32_MAX || grid.blocks_y < 1 ||
      grid.blocks_y > kMostBlocksY || grid.shared_bytes > kMostSharedBytes) {
    throw BadInput("a tensor is too large for one CUDA launch, which would take ", grid.blocks,
                   " by ", grid.blocks_y, " blocks. Set a smaller train.micro_batch");
  }
}

void Functions::Library::Load(const char* code) {
  cudaLibrary_t library = nullptr;
  Check(cudaLibraryLoadData(&library, code, nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load kernels");
  handle.reset(library);
}

cudaKernel_t Functions::Library::Find(const char* name) const {
  cudaKernel_t kernel = nullptr;
  Check(cudaLibraryGetKernel(&kernel, handle.get(), name), absl::StrCat("find the kernel ", name));
  return kernel;
}

Functions::Id Functions::Own(const char* name) {
  if (const auto known = ids_.find(name); known != ids_.end()) return known->second;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): an image holds its own size.
  if (!own_.handle) own_.Load(OwnKernelImages()[0].contents.data());
  kernels_.push_back(own_.Find(name));
  return ids_[name] = kernels_.size() - 1;
}

Functions::Id Functions::Generated(std::string source) {
  source.insert(0, "#include \"kernels/cuda/source/generated.cuh\"\n");
  const auto [entry, is_new] = ids_.try_emplace(source, kernels_.size());
  if (is_new) {
    kernels_.push_back(nullptr);
    pending_.push_back(std::move(source));
  }
  return entry->second;
}

void Functions::CompilePending() {
  if (pending_.empty()) return;
  const std::vector<std::string> sources = std::exchange(pending_, {});
  std::vector<std::string> images = CompileKernels(sources, capability_);
  for (size_t i = 0; i < sources.size(); ++i) {
    const Id id = ids_.at(sources[i]);
    Library& library = generated_[id];
    library.image = std::move(images[i]);
    library.Load(library.image.c_str());
    kernels_[id] = library.Find(gpu::kGeneratedName);
  }
}

void Functions::Launch(Id function, const gpu::Grid& grid, std::span<const std::byte> arguments,
                       Stream& stream, const KernelArgs& /*reachable*/) {
  cudaStream_t handle = GpuStream::Of(stream).Use();
  CompilePending();
  if (kernels_[function] == nullptr) throw Failure("a kernel that failed to compile cannot run");
  const dim3 blocks(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.blocks_y));
  void* only = const_cast<std::byte*>(arguments.data());
  Check(cudaLaunchKernel(kernels_[function], blocks, dim3(gpu::kBlockThreads), &only,
                         grid.shared_bytes, handle),
        "launch a kernel");
}

}  // namespace lockstep::cuda
