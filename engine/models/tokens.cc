#include "engine/models/models.h"
#include "kernels/base/error.h"

namespace lockstep {

void CheckTokenRows(std::string_view model, int64_t context, const TensorType& input) {
  if (IsFloat(input.dtype) || input.shape.size() != 1) {
    throw BadInput(model, " needs a row of tokens for each sample, but samples are ",
                   ToString(input));
  }
  if (input.shape[0] > context) {
    throw BadInput("samples of ", input.shape[0], " tokens are longer than the model's context of ",
                   context);
  }
}

}  // namespace lockstep
