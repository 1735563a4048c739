#include "engine/runtime/join_in_place.h"

#include <optional>

namespace lockstep {
namespace {

// `written` and `read` are two views of all of one block. Gives the strides that `written` must
// have for `read` to have `strides`, unless one of its axes spans several of the other's.
std::optional<Strides> StridesBehind(const TensorDesc& written, const TensorDesc& read,
                                     const Strides& strides) {
  if (!written.IsDense() || !read.IsDense() || written.elements() != read.elements()) {
    return std::nullopt;
  }
  Strides result(written.rank(), 1);
  for (int inner = 0; inner < written.rank(); ++inner) {
    const int64_t stride = written.strides[inner];
    bool found = written.shape[inner] == 1;
    for (int outer = 0; outer < read.rank() && !found; ++outer) {
      const int64_t unit = read.strides[outer];
      found = read.shape[outer] > 1 && stride % unit == 0 &&
              unit * read.shape[outer] % (stride * written.shape[inner]) == 0;
      if (found) result[inner] = stride / unit * strides[outer];
    }
    if (!found) return std::nullopt;
  }
  return result;
}

class Joiner {
 public:
  explicit Joiner(StepList list) : list_(std::move(list)), uses_(list_.blocks.size()) {
    for (Step& step : list_.steps) {
      for (const Address& input : step.inputs) ++uses_[input.block].reads;
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        uses_[step.outputs[i].block].writes.push_back({&step, i});
      }
    }
  }

  StepList Run() {
    std::vector<bool> joined;
    joined.reserve(list_.steps.size());
    for (const Step& step : list_.steps) joined.push_back(Join(step));
    StepList result = {std::move(list_.blocks), {}};
    for (size_t i = 0; i < joined.size(); ++i) {
      if (!joined[i]) result.steps.push_back(std::move(list_.steps[i]));
    }
    return result;
  }

 private:
  struct Write {
    Step* step;
    size_t output;
  };

  struct Uses {
    int reads = 0;
    std::vector<Write> writes;
  };

  bool Join(const Step& copy) {
    if (!copy.Runs<kernel::Copy>() || copy.inputs.size() < 2) return false;
    const TensorDesc& whole = copy.spec.outputs[0];
    std::vector<std::pair<Write, Strides>> pieces;
    for (size_t i = 0; i < copy.inputs.size(); ++i) {
      const Uses& uses = uses_[copy.inputs[i].block];
      if (!list_.blocks[copy.inputs[i].block].in_arena() || uses.reads != 1 ||
          uses.writes.size() != 1 || !kernel::WritesAnyLayout(uses.writes[0].step->spec.op)) {
        return false;
      }
      const Write write = uses.writes[0];
      const std::optional<Strides> strides =
          StridesBehind(write.step->spec.outputs[write.output], copy.spec.inputs[i], whole.strides);
      if (!strides) return false;
      pieces.emplace_back(write, *strides);
    }

    const int axis = std::get<kernel::Copy>(copy.spec.op).axis;
    Address place = copy.outputs[0];
    uses_[place.block].writes.clear();
    for (size_t i = 0; i < pieces.size(); ++i) {
      const auto& [write, strides] = pieces[i];
      write.step->outputs[write.output] = place;
      write.step->spec.outputs[write.output].strides = strides;
      uses_[place.block].writes.push_back(write);
      place.offset += copy.spec.inputs[i].shape[axis] * whole.strides[axis] * SizeOf(whole.dtype);
    }
    return true;
  }

  StepList list_;
  std::vector<Uses> uses_;  // By block.
};

}  // namespace

StepList JoinInPlace(StepList list) { return Joiner(std::move(list)).Run(); }

}  // namespace lockstep
