#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/tensor/tensor.h"
#include "kernels/base/rounding.h"

namespace lockstep {

// Tensors end to end in one vector of floats, which is cut into equal stripes. Each tensor and each
// stripe starts at a multiple of `unit`.
class FlatLayout {
 public:
  FlatLayout(int64_t unit, int stripes) : unit_(unit), stripes_(stripes) {}

  void Append(const std::string& name, const Shape& shape);

  int64_t used() const { return used_; }  // Where the next would start.
  int64_t stripe() const { return DivideUp(used_ / unit_, stripes_) * unit_; }
  int64_t size() const { return stripe() * stripes_; }

  using Source = std::function<Tensor(const std::string& name)>;
  // It asks only for the tensors that it needs.
  Tensor JoinRange(const Source& source, int64_t begin, int64_t end, double filler = 0) const;
  Tensor Join(const Source& source, double filler = 0) const {
    return JoinRange(source, 0, size(), filler);
  }
  // A view of one in the whole, which may have any shape.
  Tensor Find(const Tensor& whole, const std::string& name) const;

 private:
  struct Entry {
    Shape shape;
    int64_t begin = 0;
  };

  int64_t unit_;
  int stripes_;
  int64_t used_ = 0;
  std::map<std::string, Entry> entries_;
  std::vector<std::string> order_;
};

}  // namespace lockstep
