#pragma once

#import <Metal/Metal.h>
#import <MetalPerformanceShaders/MetalPerformanceShaders.h>
#import <MetalPerformanceShadersGraph/MetalPerformanceShadersGraph.h>

#include "kernels/mps/metal/api.h"

// Apple's objects behind api.h. These files need ARC. No thread of ours has an autorelease pool, so
// each call opens its own.
namespace lockstep::mps::api {

inline std::string TextOf(NSString* text) {
  const char* bytes = text.UTF8String;
  return bytes == nullptr ? "" : bytes;
}

inline std::string TextOf(NSError* error) {
  return error == nil ? "Metal gives no reason" : TextOf(error.localizedDescription);
}

struct MetalMemory final : Memory {
  explicit MetalMemory(id<MTLBuffer> buffer) : buffer(buffer) {}

  std::byte* contents() const override { return static_cast<std::byte*>([buffer contents]); }
  uint64_t gpu_address() const override { return buffer.gpuAddress; }

  id<MTLBuffer> buffer;
};

inline id<MTLBuffer> BufferOf(const Memory* memory) {
  return static_cast<const MetalMemory*>(memory)->buffer;
}

struct MetalPipeline final : Pipeline {
  explicit MetalPipeline(id<MTLComputePipelineState> state) : state(state) {}

  unsigned simd_width() const override { return static_cast<unsigned>(state.threadExecutionWidth); }

  id<MTLComputePipelineState> state;
};

class MetalGraph final : public Graph {
 public:
  explicit MetalGraph(const GraphSpec& spec);

  void Encode(MPSCommandBuffer* commands, const std::array<Place, 3>& operands) const;

 private:
  MPSGraph* graph_;
  MPSGraphExecutionDescriptor* execution_;
  MPSGraphTensor* tensors_[3];
  MPSNDArrayDescriptor* layouts_[3];
};

std::unique_ptr<Commands> NewMetalCommands(id<MTLCommandQueue> queue);

}  // namespace lockstep::mps::api
