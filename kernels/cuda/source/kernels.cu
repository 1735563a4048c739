// Every kernel that is compiled ahead of time.

#include "kernels/cuda/source/arg_max.cuh"
#include "kernels/cuda/source/attention.cuh"
#include "kernels/cuda/source/embedding.cuh"
#include "kernels/cuda/source/layer_norm.cuh"
#include "kernels/cuda/source/max_pool.cuh"
#include "kernels/cuda/source/random.cuh"
#include "kernels/cuda/source/softmax.cuh"
