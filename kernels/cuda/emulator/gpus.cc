// CUDA's devices, memory and launches.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/base/host_memory.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/emulator/state.h"
#include "kernels/gpu/emulator/blocks.h"
#include "kernels/gpu/source/block.h"

namespace lockstep::cuda {
extern "C" emulator::Module LockstepModule();
}

namespace lockstep::cuda::emulator {
namespace {

constexpr int kPinned = -1;
constexpr std::string_view kImageTag = "host";
constexpr std::string_view kFatbinTag = "\x50\xED\x55\xBA";
constexpr std::string_view kElfTag = "\177ELF";

struct Region {
  HostMemory memory;
  int64_t bytes;
  int gpu;  // Or kPinned.
};

struct Machinery {
  std::map<const std::byte*, Region> regions;
  std::optional<Module> own_kernels;
};

Machinery& Shared() {
  static auto* const machinery = new Machinery();
  return *machinery;
}

thread_local int current_gpu = 0;

// Null unless one region holds all those bytes.
const Region* RegionOf(const void* address, int64_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  auto after = Shared().regions.upper_bound(first);
  if (after == Shared().regions.begin()) return nullptr;
  const auto& [start, region] = *--after;
  return first + bytes <= start + region.bytes ? &region : nullptr;
}

int64_t TotalBytes() { return Setting("EMULATED_GPU_BYTES", int64_t{80} << 30); }

int64_t FreeBytes() {
  int64_t free = TotalBytes();
  for (const auto& [start, region] : Shared().regions)
    free -= region.gpu == current_gpu ? region.bytes : 0;
  return free;
}

cudaError_t AddRegion(void** address, int64_t bytes, int gpu) {
  const std::scoped_lock lock(Mutex());
  if (IsCapturing())
    return Refuse(cudaErrorStreamCaptureUnsupported, "memory was allocated during a capture");
  if (gpu != kPinned && bytes > FreeBytes()) return cudaErrorMemoryAllocation;
  Region region = {AllocateHostMemory(bytes, 256), bytes, gpu};
  *address = std::memset(region.memory.get(), 0xFF, bytes);
  Shared().regions.emplace(static_cast<std::byte*>(*address), std::move(region));
  return cudaSuccess;
}

cudaError_t RemoveRegion(void* address) {
  const std::scoped_lock lock(Mutex());
  const int gpu = RegionOf(address, 0)->gpu;
  const cudaError_t status = DrainGpu(gpu == kPinned ? current_gpu : gpu);
  Shared().regions.erase(static_cast<std::byte*>(address));
  return status;
}

struct LoadedKernel {
  Module module;
  gpu::emulator::HostKernel kernel;
};
using Library = std::vector<LoadedKernel>;

}  // namespace

std::mutex& Mutex() {
  static auto* const mutex = new std::mutex();
  return *mutex;
}

Counters& Count() {
  static Counters counters;
  return counters;
}

int64_t Setting(const char* variable, int64_t fallback) {
  const char* value = std::getenv(variable);
  return value == nullptr ? fallback : std::stoll(value);
}

int CurrentGpu() { return current_gpu; }

bool IsOnGpu(const void* address, int64_t bytes) {
  const Region* region = RegionOf(address, bytes);
  return region != nullptr && region->gpu == current_gpu;
}

std::string ImageOf(const Module& module) {
  return std::string(kImageTag).append(reinterpret_cast<const char*>(&module), sizeof(module));
}

void ReplaceOwnKernels(std::optional<Module> module) { Shared().own_kernels = module; }

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = static_cast<int>(Setting("EMULATED_DRIVER", CUDART_VERSION));
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (Setting("EMULATED_DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
    return cudaErrorInsufficientDriver;
  *count = static_cast<int>(Setting("EMULATED_GPUS", 2));
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    // The list ends at its first entry that names no GPU.
    const int present = std::exchange(*count, 0);
    for (const char* at = visible; *at >= '0' && *at < '0' + present; at += at[1] == ',' ? 2 : 1)
      ++*count;
  }
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || gpu < 0 || gpu >= count)
    return cudaErrorInvalidDevice;
  current_gpu = gpu;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = current_gpu;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  const auto capability = static_cast<int>(Setting("EMULATED_CAPABILITY", 90));
  *properties = {.name = "Emulated GPU", .totalGlobalMem = static_cast<size_t>(TotalBytes())};
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  properties->uuid.bytes[0] =
      visible == nullptr ? static_cast<char>('0' + gpu) : visible[ptrdiff_t{2} * gpu];
  properties->major = capability / 10;
  properties->minor = capability % 10;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::scoped_lock lock(Mutex());
  *free = FreeBytes();
  *total = TotalBytes();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return AddRegion(address, static_cast<int64_t>(bytes), current_gpu);
}
cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return AddRegion(address, static_cast<int64_t>(bytes), kPinned);
}
cudaError_t cudaFree(void* address) { return RemoveRegion(address); }
cudaError_t cudaFreeHost(void* address) { return RemoveRegion(address); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const std::scoped_lock lock(Mutex());
  const auto size = static_cast<int64_t>(bytes);
  if (IsOnGpu(to, size) == (kind == cudaMemcpyDeviceToHost) ||
      IsOnGpu(from, size) == (kind == cudaMemcpyHostToDevice)) {
    return Refuse(cudaErrorInvalidValue,
                  "a copy is out of bounds, or not of the kind that it claims");
  }
  const cudaError_t status = Enqueue(stream, [=] {
    std::memcpy(to, from, bytes);
    return "";
  });
  // With memory that is not pinned, the host may have to wait.
  const bool is_pageable = RegionOf(to, size) == nullptr || RegionOf(from, size) == nullptr;
  return status == cudaSuccess && is_pageable ? Drain(stream) : status;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*options*/, void** /*values*/, unsigned /*count*/,
                                cudaLibraryOption* /*library_options*/, void** /*library_values*/,
                                unsigned /*library_count*/) {
  const std::string_view tag(static_cast<const char*>(code), kImageTag.size());
  if (IsCapturing())
    return Refuse(cudaErrorStreamCaptureUnsupported, "kernels were loaded during a capture");
  if (tag == kElfTag) {
    ++Count().cubins;
    *library = reinterpret_cast<cudaLibrary_t>(
        new Library{{LockstepModule(), {"Generated", 0, [](const void*) {}}}});
    return cudaSuccess;
  }
  if (tag != kImageTag && tag != kFatbinTag) return cudaErrorInvalidKernelImage;
  Module module = Shared().own_kernels.value_or(LockstepModule());
  if (tag == kImageTag) std::memcpy(&module, tag.end(), sizeof(module));
  auto* kernels = new Library();
  for (unsigned i = 0; i < module.count; ++i) kernels->push_back({module, module.kernels[i]});
  *library = reinterpret_cast<cudaLibrary_t>(kernels);
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  delete reinterpret_cast<Library*>(library);
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  for (LoadedKernel& loaded : *reinterpret_cast<Library*>(library)) {
    *kernel = reinterpret_cast<cudaKernel_t>(&loaded);
    if (std::string_view(loaded.kernel.name) == name) return cudaSuccess;
  }
  return cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const std::scoped_lock lock(Mutex());
  const auto& loaded = *static_cast<const LoadedKernel*>(kernel);
  if (threads.x != lockstep::gpu::kBlockThreads || blocks.x == 0 || blocks.x > INT32_MAX ||
      blocks.y == 0 || blocks.y > 65535 ||
      shared_bytes > lockstep::gpu::emulator::kSharedMemoryBytes ||
      loaded.kernel.argument_bytes > 4096) {
    return Refuse(cudaErrorInvalidConfiguration, "a launch is past CUDA's limits");
  }
  const auto* bytes = static_cast<const std::byte*>(arguments[0]);
  return EnqueueKernel(
      stream, [=, copy = std::vector(bytes, bytes + loaded.kernel.argument_bytes)] {
        const std::string fault =
            RunBlocks(loaded.module, loaded.kernel,
                      {{blocks.x, blocks.y}, static_cast<unsigned>(shared_bytes)}, copy.data());
        return fault.empty() ? "" : loaded.kernel.name + (" failed: " + fault);
      });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace lockstep::cuda::emulator
