#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/runtime/stream.h"
#include "kernels/gpu/target.h"

namespace lockstep::cuda {

// The kernels that a device has loaded.
class Functions final : public gpu::Target {
 public:
  explicit Functions(int capability) : capability_(capability) {}

  DType wide() const override { return DType::kF64; }
  void CheckLimits(const gpu::Grid& grid, size_t argument_bytes) const override;
  Id Own(const char* name) override;
  Id Generated(std::string source) override;
  gpu::Byte* AddressOf(Buffer buffer) const override {
    return static_cast<gpu::Byte*>(cuda::AddressOf(buffer));
  }
  void Launch(Id function, const gpu::Grid& grid, std::span<const std::byte> arguments,
              Stream& stream, const KernelArgs& reachable) override;
  // Compiles and loads the generated kernels that are new, side by side. Launch does so too.
  void CompilePending();

 private:
  struct Library {
    std::string image;  // The driver may read it at any time, as it loads lazily.
    Owned<cudaLibrary_t, cudaLibraryUnload> handle;

    void Load(const char* code);
    cudaKernel_t Find(const char* name) const;
  };

  int capability_;
  std::vector<cudaKernel_t> kernels_;  // By id.
  std::map<std::string, Id> ids_;      // By name or source.
  std::vector<std::string> pending_;
  Library own_;
  std::map<Id, Library> generated_;
};

}  // namespace lockstep::cuda
