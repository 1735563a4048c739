// Our kernels' own source, compiled for the host.
#include "kernels/cuda/emulator/cuda_on_host.h"
// Only after the language:
#include "kernels/cuda/source/generated.cuh"  // Here for the build's warnings and linters.
#include "kernels/cuda/source/kernels.cu"

LOCKSTEP_MODULE(LOCKSTEP_KERNEL(ArgMax), LOCKSTEP_KERNEL(Attention),
                LOCKSTEP_KERNEL(AttentionKeyGrad), LOCKSTEP_KERNEL(AttentionQueryGrad),
                LOCKSTEP_KERNEL(CrossEntropy), LOCKSTEP_KERNEL(CrossEntropyGrad),
                LOCKSTEP_KERNEL(Gather), LOCKSTEP_KERNEL(LayerNorm), LOCKSTEP_KERNEL(LayerNormGrad),
                LOCKSTEP_KERNEL(MaxPool), LOCKSTEP_KERNEL(MaxPoolGrad), LOCKSTEP_KERNEL(Random),
                LOCKSTEP_KERNEL(ScatterAdd), LOCKSTEP_KERNEL(Softmax), LOCKSTEP_KERNEL(SortChunks))
