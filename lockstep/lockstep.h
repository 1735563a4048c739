#pragma once

// Lockstep's C++ library. docs/cpp.md lists the public names. Whatever else these headers declare
// is internal, and so are their paths: include only this one.
#include "engine/autograd/gradients.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/nn/module.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/ops/ops.h"
#include "engine/ops/random.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"
#include "lockstep/eager_scope.h"
#include "lockstep/launch.h"
#include "lockstep/optimizers.h"
#include "lockstep/state.h"
