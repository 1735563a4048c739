#include "kernels/reference/kernels.h"

namespace lockstep::reference {

void Run(const kernel::Copy& op, const Views& in, const Views& out) {
  Index corner(out[0].shape().size(), 0);
  for (const View& x : in) {
    ForEachIndex(x.shape(), [&](const Index& i) {
      Index j = i;
      for (size_t axis = 0; axis < j.size(); ++axis) j[axis] += corner[axis];
      out[0][j].CopyBitsFrom(x[i]);
    });
    if (!corner.empty()) corner[op.axis] += x.size(op.axis);
  }
}

void Run(const kernel::Gather& /*op*/, const Views& in, const Views& out) {
  const View& table = in[0];
  ForEachIndex(out[0].shape(), [&](const Index& i) {
    const auto row = static_cast<int64_t>(RoundTo(DType::kI64, in[1](i[0])));
    if (row >= 0 && row < table.size(0)) {
      out[0][i].CopyBitsFrom(table(row, i[1]));
    } else {
      out[0][i] = 0;
    }
  });
}

void Run(const kernel::ScatterAdd& /*op*/, const Views& in, const Views& out) {
  Totals table(out[0].shape());
  ForEachIndex(in[0].shape(), [&](const Index& i) {
    const auto row = static_cast<int64_t>(RoundTo(DType::kI64, in[1](i[0])));
    if (row >= 0 && row < out[0].size(0)) table(row, i[1]) += in[0][i];
  });
  table.StoreTo(out[0]);
}

}  // namespace lockstep::reference
