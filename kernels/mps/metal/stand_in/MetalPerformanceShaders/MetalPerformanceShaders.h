// A STAND-IN written for a syntax check. It is not Apple's header, and parsing against it is no
// check against Apple's SDK. It declares only what we call, as Apple's references give it.
#pragma once

#import <Metal/Metal.h>

enum MPSDataType : uint32_t { MPSDataTypeFloat32 = 0x10000020 };

using MPSShape = NSArray<NSNumber*>;

#pragma clang assume_nonnull begin

@interface MPSCommandBuffer : NSObject <MTLCommandBuffer>
@property(readonly, retain, nonatomic) id<MTLCommandBuffer> rootCommandBuffer;
+ (instancetype)commandBufferFromCommandQueue:(id<MTLCommandQueue>)queue;
@end

@interface MPSNDArrayDescriptor : NSObject
@property(nonatomic) BOOL preferPackedRows;  // macOS 15.
+ (instancetype)descriptorWithDataType:(MPSDataType)type shape:(NSArray<NSNumber*>*)shape;
@end

@interface MPSNDArray : NSObject
// macOS 15.
- (instancetype)initWithBuffer:(id<MTLBuffer>)buffer
                        offset:(NSUInteger)bytes
                    descriptor:(MPSNDArrayDescriptor*)descriptor;
@end

#pragma clang assume_nonnull end
