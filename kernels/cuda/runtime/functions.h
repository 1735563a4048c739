#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/runtime/stream.h"

namespace lockstep::cuda {

// Every block has kBlockThreads threads.
struct Grid {
  int64_t blocks = 1;
  int64_t blocks_y = 1;
  unsigned shared_bytes = 0;
};

// Throws unless every supported GPU can launch it.
void CheckLimits(const Grid& grid);

// The kernels that a device has loaded, ours and generated ones. Each takes one struct.
class Functions {
 public:
  using Id = size_t;
  static constexpr const char* kGeneratedName = "Generated";

  explicit Functions(int capability) : capability_(capability) {}

  Id Own(const char* name);
  // It is compiled at the next launch, side by side with all the others that are new by then.
  Id Generated(std::string source);

  void Launch(Id function, const Grid& grid, void* arguments, const GpuStream& stream);

 private:
  struct Library {
    std::string image;  // The driver may read it at any time, as it loads lazily.
    Owned<cudaLibrary_t, cudaLibraryUnload> handle;

    void Load(const char* code);
    cudaKernel_t Find(const char* name) const;
  };

  void CompilePending();

  int capability_;
  std::vector<cudaKernel_t> kernels_;  // By id.
  std::map<std::string, Id> ids_;      // By name or source.
  std::vector<std::string> pending_;
  Library own_;
  std::map<Id, Library> generated_;
};

}  // namespace lockstep::cuda
