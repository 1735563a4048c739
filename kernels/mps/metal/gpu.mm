#include <stdexcept>

#include "kernels/mps/metal/objects.h"

namespace lockstep::mps::api {
namespace {

NSString* StringOf(const std::string& text) { return [NSString stringWithUTF8String:text.c_str()]; }

class MetalLibrary final : public Library {
 public:
  explicit MetalLibrary(id<MTLLibrary> library) : library_(library) {}

  std::unique_ptr<Pipeline> Find(const std::string& name) const override {
    @autoreleasepool {
      id<MTLFunction> function = [library_ newFunctionWithName:StringOf(name)];
      if (function == nil) throw std::runtime_error("there is no kernel " + name);
      NSError* error = nil;
      id<MTLComputePipelineState> state =
          [library_.device newComputePipelineStateWithFunction:function error:&error];
      if (state == nil) throw std::runtime_error(TextOf(error));
      return std::make_unique<MetalPipeline>(state);
    }
  }

 private:
  id<MTLLibrary> library_;
};

class MetalGpu final : public Gpu {
 public:
  MetalGpu(id<MTLDevice> device, id<MTLCommandQueue> queue) : device_(device), queue_(queue) {}

  GpuFacts facts() const override {
    @autoreleasepool {
      return {.name = TextOf(device_.name),
              .system = TextOf(NSProcessInfo.processInfo.operatingSystemVersionString),
              .registry_id = device_.registryID,
              .is_apple = static_cast<bool>([device_ supportsFamily:MTLGPUFamilyApple7]),
              .working_set_bytes = static_cast<int64_t>(device_.recommendedMaxWorkingSetSize),
              .largest_buffer_bytes = static_cast<int64_t>(device_.maxBufferLength)};
    }
  }

  std::unique_ptr<Memory> NewMemory(int64_t bytes) override {
    @autoreleasepool {
      // Hazards are tracked by default, which is what orders one encoder after another.
      id<MTLBuffer> buffer = [device_ newBufferWithLength:static_cast<NSUInteger>(bytes)
                                                  options:MTLResourceStorageModeShared];
      if (buffer == nil) return nullptr;
      return std::make_unique<MetalMemory>(buffer);
    }
  }

  std::unique_ptr<Library> Compile(const std::string& source) override {
    @autoreleasepool {
      MTLCompileOptions* options = [MTLCompileOptions new];
      options.languageVersion = MTLLanguageVersion3_2;
      options.mathMode = MTLMathModeSafe;
      options.mathFloatingPointFunctions = MTLMathFloatingPointFunctionsPrecise;
      NSError* error = nil;
      id<MTLLibrary> library = [device_ newLibraryWithSource:StringOf(source)
                                                     options:options
                                                       error:&error];
      // With a library, an error is only a warning.
      if (library == nil) throw std::runtime_error(TextOf(error));
      return std::make_unique<MetalLibrary>(library);
    }
  }

  std::unique_ptr<Graph> NewGraph(const GraphSpec& spec) override {
    return std::make_unique<MetalGraph>(spec);
  }

  std::unique_ptr<Commands> NewCommands() override { return NewMetalCommands(queue_); }

 private:
  id<MTLDevice> device_;
  id<MTLCommandQueue> queue_;
};

}  // namespace

std::unique_ptr<Gpu> OpenSystemGpu() {
  @autoreleasepool {
    // MTLCreateSystemDefaultDevice may give nothing to a program that has no window server.
    id<MTLDevice> device = MTLCopyAllDevices().firstObject;
    id<MTLCommandQueue> queue = [device newCommandQueue];
    if (queue == nil) return nullptr;
    return std::make_unique<MetalGpu>(device, queue);
  }
}

}  // namespace lockstep::mps::api
