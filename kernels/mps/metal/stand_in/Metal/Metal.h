// A STAND-IN written for a syntax check. It is not Apple's header, and parsing against it is no
// check against Apple's SDK. It declares only what we call, as Apple's references give it.
#pragma once

#import <Foundation/Foundation.h>
#include <stdint.h>

struct MTLSize {
  NSUInteger width, height, depth;
};

MTLSize MTLSizeMake(NSUInteger width, NSUInteger height, NSUInteger depth);

// In C++, a set of options is an integer, and its constants are of an unnamed enum.
using MTLResourceOptions = NSUInteger;
enum : MTLResourceOptions { MTLResourceStorageModeShared = 0 };

using MTLResourceUsage = NSUInteger;
enum : MTLResourceUsage { MTLResourceUsageRead = 1, MTLResourceUsageWrite = 2 };

enum MTLCommandBufferStatus : NSUInteger {
  MTLCommandBufferStatusCompleted = 4,
  MTLCommandBufferStatusError = 5,
};

enum MTLGPUFamily : NSInteger { MTLGPUFamilyApple7 = 1007 };

// The constants of all three need macOS 15.
enum MTLLanguageVersion : NSUInteger { MTLLanguageVersion3_2 = (3 << 16) + 2 };
enum MTLMathMode : NSInteger { MTLMathModeSafe = 0 };
enum MTLMathFloatingPointFunctions : NSInteger { MTLMathFloatingPointFunctionsPrecise = 1 };

#pragma clang assume_nonnull begin

@protocol MTLDevice;

@protocol MTLResource <NSObject>
@end

@protocol MTLBuffer <MTLResource>
@property(readonly) uint64_t gpuAddress;  // macOS 13.
- (void*)contents __attribute__((objc_returns_inner_pointer));
@end

@interface MTLCompileOptions : NSObject <NSCopying>
@property(nonatomic) MTLLanguageVersion languageVersion;
@property(nonatomic) MTLMathMode mathMode;                                      // macOS 15.
@property(nonatomic) MTLMathFloatingPointFunctions mathFloatingPointFunctions;  // macOS 15.
@end

@protocol MTLFunction <NSObject>
@end

@protocol MTLLibrary <NSObject>
@property(readonly) id<MTLDevice> device;
- (nullable id<MTLFunction>)newFunctionWithName:(NSString*)name;
@end

@protocol MTLComputePipelineState <NSObject>
@property(readonly) NSUInteger threadExecutionWidth;
@end

@protocol MTLCommandEncoder <NSObject>
- (void)endEncoding;
@end

@protocol MTLComputeCommandEncoder <MTLCommandEncoder>
- (void)setComputePipelineState:(id<MTLComputePipelineState>)state;
- (void)setBytes:(const void*)bytes length:(NSUInteger)length atIndex:(NSUInteger)index;
- (void)setThreadgroupMemoryLength:(NSUInteger)length atIndex:(NSUInteger)index;
- (void)useResource:(id<MTLResource>)resource usage:(MTLResourceUsage)usage;
- (void)dispatchThreadgroups:(MTLSize)groups threadsPerThreadgroup:(MTLSize)threads;
@end

@protocol MTLCommandBuffer <NSObject>
@property(readonly) MTLCommandBufferStatus status;
@property(nullable, readonly) NSError* error;
- (nullable id<MTLComputeCommandEncoder>)computeCommandEncoder;
- (void)commit;
- (void)waitUntilCompleted;
@end

@protocol MTLCommandQueue <NSObject>
@end

@protocol MTLDevice <NSObject>
@property(readonly) NSString* name;
@property(readonly) uint64_t registryID;
@property(readonly) uint64_t recommendedMaxWorkingSetSize;
@property(readonly) NSUInteger maxBufferLength;
- (BOOL)supportsFamily:(MTLGPUFamily)family;
- (nullable id<MTLCommandQueue>)newCommandQueue;
- (nullable id<MTLBuffer>)newBufferWithLength:(NSUInteger)length
                                      options:(MTLResourceOptions)options;
- (nullable id<MTLLibrary>)newLibraryWithSource:(NSString*)source
                                        options:(nullable MTLCompileOptions*)options
                                          error:(__autoreleasing NSError**)error;
- (nullable id<MTLComputePipelineState>)
    newComputePipelineStateWithFunction:(id<MTLFunction>)function
                                  error:(__autoreleasing NSError**)error;
@end

extern "C" NSArray<id<MTLDevice>>* MTLCopyAllDevices() __attribute__((ns_returns_retained));

#pragma clang assume_nonnull end
