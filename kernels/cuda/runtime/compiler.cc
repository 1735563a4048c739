#include "kernels/cuda/runtime/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "kernels/base/error.h"
#include "kernels/base/file/disk_cache.h"
#include "kernels/base/os/cpus.h"
#include "kernels/cuda/runtime/embedded.h"
#include "kernels/cuda/runtime/status.h"

namespace lockstep::cuda {
namespace {

void CheckNvrtc(nvrtcResult result, std::string_view action) {
  if (result != NVRTC_SUCCESS)
    throw Failure("NVRTC cannot ", action, ": ", nvrtcGetErrorString(result));
}

nvrtcResult DestroyProgram(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

template <auto kSize, auto kGet>
std::string Retrieve(nvrtcProgram program) {
  size_t size = 0;
  CheckNvrtc(kSize(program, &size), "give its output");
  std::string output(size, '\0');
  CheckNvrtc(kGet(program, output.data()), "give its output");
  return output;
}

class Nvrtc {
 public:
  explicit Nvrtc(int capability) {
    int count = 0;
    CheckNvrtc(nvrtcGetNumSupportedArchs(&count), "list its architectures");
    std::vector<int> known(count);
    CheckNvrtc(nvrtcGetSupportedArchs(known.data()), "list its architectures");
    std::erase_if(known, [&](int architecture) { return architecture > capability; });
    if (known.empty()) throw Failure("NVRTC cannot compile for compute capability ", capability);
    // For a GPU that is newer than NVRTC, the driver finishes the job from PTX.
    const int best = *std::max_element(known.begin(), known.end());
    native_ = best == capability;
    // Without fused multiply-adds each instruction rounds, so results do not depend on fusion.
    options_ = {absl::StrCat("--gpu-architecture=", native_ ? "sm_" : "compute_", best),
                "--std=c++20", "--fmad=false"};
  }

  // All but the source that an image depends on.
  std::string Settings() const {
    std::string settings = CompilerVersion();
    for (const std::string& option : options_) absl::StrAppend(&settings, " ", option);
    for (const gpu::EmbeddedFile& header : GeneratedKernelHeaders()) {
      absl::StrAppend(&settings, " ", DiskCache::Digest(header.contents));
    }
    return settings;
  }

  std::string Compile(const std::string& source) const {
    std::vector<const char*> paths;
    std::vector<const char*> headers;
    for (const gpu::EmbeddedFile& header : GeneratedKernelHeaders()) {
      paths.push_back(header.path);
      headers.push_back(header.contents.data());
    }
    nvrtcProgram program = nullptr;
    CheckNvrtc(nvrtcCreateProgram(&program, source.c_str(), "generated.cu",
                                  static_cast<int>(headers.size()), headers.data(), paths.data()),
               "read a kernel");
    const Owned<nvrtcProgram, DestroyProgram> owner(program);
    std::vector<const char*> options(options_.size());
    std::transform(options_.begin(), options_.end(), options.begin(),
                   [](const std::string& option) { return option.c_str(); });
    const nvrtcResult result =
        nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
    if (result != NVRTC_SUCCESS) {
      throw Failure("NVRTC cannot compile a kernel: ", nvrtcGetErrorString(result), "\n",
                    Retrieve<nvrtcGetProgramLogSize, nvrtcGetProgramLog>(program).c_str(), source);
    }
    return native_ ? Retrieve<nvrtcGetCUBINSize, nvrtcGetCUBIN>(program)
                   : Retrieve<nvrtcGetPTXSize, nvrtcGetPTX>(program);
  }

 private:
  bool native_ = true;
  std::vector<std::string> options_;
};

}  // namespace

std::vector<std::string> CompileKernels(std::span<const std::string> sources, int capability) {
  const Nvrtc nvrtc(capability);
  const std::string settings = nvrtc.Settings();
  const DiskCache cache("kernels");
  std::vector<std::string> images(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      images[i] = cache.FindOrMake(absl::StrCat(settings, "\n", sources[i]),
                                   [&] { return nvrtc.Compile(sources[i]); });
    }
  };
  std::vector<std::future<void>> workers(std::min<size_t>(UsableCpus(), sources.size()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
  return images;
}

std::string CompilerVersion() {
  int major = 0;
  int minor = 0;
  CheckNvrtc(nvrtcVersion(&major, &minor), "give its version");
  return absl::StrCat(major, ".", minor);
}

}  // namespace lockstep::cuda
