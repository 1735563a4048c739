#include "kernels/mps/metal/objects.h"

namespace lockstep::mps::api {
namespace {

class MetalCommands final : public Commands {
 public:
  explicit MetalCommands(id<MTLCommandQueue> queue) {
    @autoreleasepool {
      commands_ = [MPSCommandBuffer commandBufferFromCommandQueue:queue];
      parts_.push_back(commands_.rootCommandBuffer);
    }
  }

  // Metal ends the process if an encoder is released while it is open.
  ~MetalCommands() override { EndEncoding(); }

  void Add(const Dispatch& dispatch) override {
    @autoreleasepool {
      // It is serial: each dispatch sees what the one before has written.
      if (encoder_ == nil) encoder_ = [commands_ computeCommandEncoder];
      for (const Memory* memory : dispatch.reachable)
        [encoder_ useResource:BufferOf(memory) usage:MTLResourceUsageRead | MTLResourceUsageWrite];
      [encoder_
          setComputePipelineState:static_cast<const MetalPipeline*>(dispatch.pipeline)->state];
      [encoder_ setBytes:dispatch.arguments.data() length:dispatch.arguments.size() atIndex:0];
      [encoder_ setThreadgroupMemoryLength:dispatch.shared_bytes atIndex:0];
      [encoder_ dispatchThreadgroups:MTLSizeMake(dispatch.groups_x, dispatch.groups_y, 1)
               threadsPerThreadgroup:MTLSizeMake(dispatch.threads, 1, 1)];
    }
  }

  void Add(const Graph& graph, const std::array<Place, 3>& operands) override {
    EndEncoding();
    @autoreleasepool {
      static_cast<const MetalGraph&>(graph).Encode(commands_, operands);
      // MPSGraph may have committed the command buffer, and gone on in a new one.
      if (commands_.rootCommandBuffer != parts_.back())
        parts_.push_back(commands_.rootCommandBuffer);
    }
  }

  void Commit() override {
    EndEncoding();
    @autoreleasepool {
      [commands_ commit];
    }
  }

  bool IsDone() const override {
    for (id<MTLCommandBuffer> part : parts_) {
      if (part.status != MTLCommandBufferStatusCompleted &&
          part.status != MTLCommandBufferStatusError)
        return false;
    }
    return true;
  }

  std::optional<std::string> Wait() override {
    @autoreleasepool {
      for (id<MTLCommandBuffer> part : parts_) [part waitUntilCompleted];
      for (id<MTLCommandBuffer> part : parts_) {
        if (part.status == MTLCommandBufferStatusError) return TextOf(part.error);
      }
      return std::nullopt;
    }
  }

 private:
  void EndEncoding() {
    @autoreleasepool {
      [encoder_ endEncoding];
      encoder_ = nil;
    }
  }

  MPSCommandBuffer* commands_;
  std::vector<id<MTLCommandBuffer>> parts_;
  id<MTLComputeCommandEncoder> encoder_;
};

}  // namespace

std::unique_ptr<Commands> NewMetalCommands(id<MTLCommandQueue> queue) {
  return std::make_unique<MetalCommands>(queue);
}

}  // namespace lockstep::mps::api
