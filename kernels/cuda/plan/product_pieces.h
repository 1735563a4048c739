#pragma once

#include <vector>

#include "kernels/cuda/libraries/product.h"

// cuBLASLt's fastest kernels take only matrices whose pitch, and whose length along it, are whole
// 16-byte vectors. A vocabulary such as GPT-2's 50,257 is not. So the rows of its logits are
// padded, and their products are cut into a bulk that is whole and a thin rest.
namespace lockstep::cuda {

// As Device::PitchOfLogits.
int64_t PitchFor(int64_t columns, DType dtype);

struct ProductPiece {
  ProductProblem problem;
  // Where it starts in the whole.
  int64_t row = 0;
  int64_t column = 0;
  int64_t depth = 0;
};

// In the order that they must run in. It is one piece, unless cutting makes the bulk whole.
std::vector<ProductPiece> CutProduct(const ProductProblem& whole);

}  // namespace lockstep::cuda
