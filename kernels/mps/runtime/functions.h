#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels/gpu/target.h"
#include "kernels/mps/metal/api.h"

namespace lockstep::mps {

// The kernels and graphs that a device has compiled.
class Functions final : public gpu::Target {
 public:
  explicit Functions(api::Gpu& gpu) : gpu_(gpu) {}

  DType wide() const override { return DType::kI64; }
  void CheckLimits(const gpu::Grid& grid, size_t argument_bytes) const override;
  Id Own(const char* name) override;
  Id Generated(std::string source) override;
  gpu::Byte* AddressOf(Buffer buffer) const override;
  void Launch(Id function, const gpu::Grid& grid, std::span<const std::byte> arguments,
              Stream& stream, const KernelArgs& reachable) override;

  // Throws kBadInput for a tensor that is too large for MPSGraph.
  const api::Graph& GraphFor(const api::GraphSpec& spec);

 private:
  void CompilePending();

  api::Gpu& gpu_;
  std::unique_ptr<api::Library> own_;
  std::vector<std::unique_ptr<api::Pipeline>> pipelines_;  // By id.
  std::map<std::string, Id, std::less<>> ids_;             // By name or source.
  std::vector<std::string> pending_;
  std::map<api::GraphSpec, std::unique_ptr<api::Graph>> graphs_;
};

}  // namespace lockstep::mps
