#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/cuda/libraries/handles.h"
#include "kernels/kernel_spec.h"

// cuDNN's graph interface takes these kernels, with these differences from kernel_spec.h:
//   - Conv, ConvInputGrad and ConvWeightGrad, with no bias and operands of one type;
//   - BatchNorm and BatchNormGrad, with 1/σ in place of the variance, and vectors as [1,C,1,1];
//   - Attention and AttentionGrad, with the log-sum-exp as [B,H,T,1].
// Every operand is aligned to kDnnAlignment.
namespace lockstep::cuda {

inline constexpr int64_t kDnnAlignment = 16;

// The GPU to plan for: a handle's, or with none, the one that cuDNN's JSON describes.
struct DnnTarget {
  cudnnHandle_t handle = nullptr;
  std::string description;
  bool tf32 = false;
};

class DnnGraph {
 public:
  // Null unless cuDNN has an engine that gives the same bits each time, at the precision asked for.
  static std::unique_ptr<DnnGraph> Choose(const KernelSpec& spec, const DnnTarget& target);
  ~DnnGraph();

  // Compiles and loads the first of those engines that it can, or else returns why it cannot.
  std::optional<std::string> Build();
  int64_t workspace_bytes() const;
  // The operands are the inputs, then the outputs.
  void Run(cudnnHandle_t handle, std::span<void* const> operands, void* workspace) const;

 private:
  struct Frontend;
  DnnGraph();

  std::unique_ptr<Frontend> frontend_;
};

}  // namespace lockstep::cuda
