#include "kernels/mps/metal/objects.h"

namespace lockstep::mps::api {
namespace {

MPSShape* ShapeOf(const std::vector<int64_t>& sizes) {
  NSMutableArray<NSNumber*>* shape = [NSMutableArray arrayWithCapacity:sizes.size()];
  for (const int64_t size : sizes) [shape addObject:[NSNumber numberWithLongLong:size]];
  return shape;
}

MPSGraphConvolution2DOpDescriptor* WindowOf(const GraphSpec& spec) {
  return
      [MPSGraphConvolution2DOpDescriptor descriptorWithStrideInX:spec.stride_x
                                                       strideInY:spec.stride_y
                                                 dilationRateInX:1
                                                 dilationRateInY:1
                                                          groups:spec.groups
                                                     paddingLeft:spec.padding_x
                                                    paddingRight:spec.padding_x
                                                      paddingTop:spec.padding_y
                                                   paddingBottom:spec.padding_y
                                                    paddingStyle:MPSGraphPaddingStyleExplicit
                                                      dataLayout:MPSGraphTensorNamedDataLayoutNCHW
                                                   weightsLayout:MPSGraphTensorNamedDataLayoutOIHW];
}

MPSGraphTensor* ResultOf(MPSGraph* graph, const GraphSpec& spec, MPSGraphTensor* first,
                         MPSGraphTensor* second) {
  switch (spec.op) {
    case GraphSpec::Op::kMatmul:
      break;
    case GraphSpec::Op::kConv:
      return [graph convolution2DWithSourceTensor:first
                                    weightsTensor:second
                                       descriptor:WindowOf(spec)
                                             name:nil];
    case GraphSpec::Op::kConvInputGrad:
      return [graph convolution2DDataGradientWithIncomingGradientTensor:first
                                                          weightsTensor:second
                                                            outputShape:ShapeOf(spec.shapes[2])
                                           forwardConvolutionDescriptor:WindowOf(spec)
                                                                   name:nil];
    case GraphSpec::Op::kConvWeightGrad:
      return [graph convolution2DWeightsGradientWithIncomingGradientTensor:second
                                                              sourceTensor:first
                                                               outputShape:ShapeOf(spec.shapes[2])
                                              forwardConvolutionDescriptor:WindowOf(spec)
                                                                      name:nil];
  }
  if (spec.transposed[0])
    first = [graph transposeTensor:first dimension:1 withDimension:2 name:nil];
  if (spec.transposed[1])
    second = [graph transposeTensor:second dimension:1 withDimension:2 name:nil];
  return [graph matrixMultiplicationWithPrimaryTensor:first secondaryTensor:second name:nil];
}

}  // namespace

MetalGraph::MetalGraph(const GraphSpec& spec) {
  @autoreleasepool {
    graph_ = [MPSGraph new];
    for (int i = 0; i < 3; ++i) {
      MPSShape* shape = ShapeOf(spec.shapes[i]);
      layouts_[i] = [MPSNDArrayDescriptor descriptorWithDataType:MPSDataTypeFloat32 shape:shape];
      layouts_[i].preferPackedRows = YES;  // Rows would otherwise be padded to 16 bytes.
      tensors_[i] = i < 2 ? [graph_ placeholderWithShape:shape dataType:MPSDataTypeFloat32 name:nil]
                          : ResultOf(graph_, spec, tensors_[0], tensors_[1]);
    }
    // The next level may move work off the GPU, to the Neural Engine or the CPU.
    MPSGraphCompilationDescriptor* compilation = [MPSGraphCompilationDescriptor new];
    compilation.optimizationLevel = MPSGraphOptimizationLevel0;
    execution_ = [MPSGraphExecutionDescriptor new];
    execution_.compilationDescriptor = compilation;
  }
}

void MetalGraph::Encode(MPSCommandBuffer* commands, const std::array<Place, 3>& operands) const {
  NSMutableDictionary<MPSGraphTensor*, MPSGraphTensorData*>* feeds = [NSMutableDictionary new];
  NSMutableDictionary<MPSGraphTensor*, MPSGraphTensorData*>* results = [NSMutableDictionary new];
  for (int i = 0; i < 3; ++i) {
    // The one way to start inside a buffer, and the reason for macOS 15.
    MPSNDArray* array = [[MPSNDArray alloc] initWithBuffer:BufferOf(operands[i].memory)
                                                    offset:operands[i].offset
                                                descriptor:layouts_[i]];
    [(i < 2 ? feeds : results) setObject:[[MPSGraphTensorData alloc] initWithMPSNDArray:array]
                                  forKey:tensors_[i]];
  }
  [graph_ encodeToCommandBuffer:commands
                          feeds:feeds
               targetOperations:nil
              resultsDictionary:results
            executionDescriptor:execution_];
}

}  // namespace lockstep::mps::api
