// A STAND-IN written for a syntax check. It is not Apple's header, and parsing against it is no
// check against Apple's SDK. It declares only what we call, as Apple's references give it.
#pragma once

#import <MetalPerformanceShaders/MetalPerformanceShaders.h>

enum MPSGraphOptimization : uint64_t { MPSGraphOptimizationLevel0 = 0 };  // macOS 12.3.

enum MPSGraphPaddingStyle : NSUInteger { MPSGraphPaddingStyleExplicit = 0 };

enum MPSGraphTensorNamedDataLayout : NSUInteger {
  MPSGraphTensorNamedDataLayoutNCHW = 0,
  MPSGraphTensorNamedDataLayoutOIHW = 2,
};

#pragma clang assume_nonnull begin

@class MPSGraphOperation;

@interface MPSGraphTensor : NSObject <NSCopying>
@end

@interface MPSGraphTensorData : NSObject
- (instancetype)initWithMPSNDArray:(MPSNDArray*)array;
@end

using MPSGraphTensorDataDictionary = NSDictionary<MPSGraphTensor*, MPSGraphTensorData*>;

@interface MPSGraphCompilationDescriptor : NSObject <NSCopying>
@property(nonatomic) MPSGraphOptimization optimizationLevel;  // macOS 12.3.
@end

@interface MPSGraphExecutionDescriptor : NSObject
@property(copy, nullable) MPSGraphCompilationDescriptor* compilationDescriptor;  // macOS 12.3.
@end

@interface MPSGraphConvolution2DOpDescriptor : NSObject <NSCopying>
+ (nullable instancetype)descriptorWithStrideInX:(NSUInteger)stride_x
                                       strideInY:(NSUInteger)stride_y
                                 dilationRateInX:(NSUInteger)dilation_x
                                 dilationRateInY:(NSUInteger)dilation_y
                                          groups:(NSUInteger)groups
                                     paddingLeft:(NSUInteger)left
                                    paddingRight:(NSUInteger)right
                                      paddingTop:(NSUInteger)top
                                   paddingBottom:(NSUInteger)bottom
                                    paddingStyle:(MPSGraphPaddingStyle)style
                                      dataLayout:(MPSGraphTensorNamedDataLayout)images
                                   weightsLayout:(MPSGraphTensorNamedDataLayout)weights;
@end

@interface MPSGraph : NSObject
- (MPSGraphTensor*)placeholderWithShape:(nullable MPSShape*)shape
                               dataType:(MPSDataType)type
                                   name:(nullable NSString*)name;
- (MPSGraphTensor*)transposeTensor:(MPSGraphTensor*)tensor
                         dimension:(NSUInteger)axis
                     withDimension:(NSUInteger)other_axis
                              name:(nullable NSString*)name;
- (MPSGraphTensor*)matrixMultiplicationWithPrimaryTensor:(MPSGraphTensor*)left
                                         secondaryTensor:(MPSGraphTensor*)right
                                                    name:(nullable NSString*)name;
- (MPSGraphTensor*)convolution2DWithSourceTensor:(MPSGraphTensor*)x
                                   weightsTensor:(MPSGraphTensor*)weights
                                      descriptor:(MPSGraphConvolution2DOpDescriptor*)window
                                            name:(nullable NSString*)name;
- (MPSGraphTensor*)convolution2DDataGradientWithIncomingGradientTensor:(MPSGraphTensor*)dy
                                                         weightsTensor:(MPSGraphTensor*)weights
                                                           outputShape:(MPSShape*)shape
                                          forwardConvolutionDescriptor:
                                              (MPSGraphConvolution2DOpDescriptor*)window
                                                                  name:(nullable NSString*)name;
- (MPSGraphTensor*)convolution2DWeightsGradientWithIncomingGradientTensor:(MPSGraphTensor*)dy
                                                             sourceTensor:(MPSGraphTensor*)x
                                                              outputShape:(MPSShape*)shape
                                             forwardConvolutionDescriptor:
                                                 (MPSGraphConvolution2DOpDescriptor*)conv
                                                                     name:(nullable NSString*)name;
- (void)encodeToCommandBuffer:(MPSCommandBuffer*)commands
                        feeds:(MPSGraphTensorDataDictionary*)feeds
             targetOperations:(nullable NSArray<MPSGraphOperation*>*)operations
            resultsDictionary:(MPSGraphTensorDataDictionary*)results
          executionDescriptor:(nullable MPSGraphExecutionDescriptor*)descriptor;
@end

#pragma clang assume_nonnull end
