#include "kernels/reference/kernels.h"

namespace lockstep::reference {
namespace {

using Index4 = std::array<int64_t, 4>;

// Visits (h, w, kh, kw) for each place of the window of output `y` that is not padding.
template <typename Visitor>
void ForEachInWindow(const kernel::Window& window, const std::array<int64_t, 2>& size,
                     const Shape& x, const Index& y, Visitor visit) {
  for (int64_t kh = 0; kh < size[0]; ++kh) {
    for (int64_t kw = 0; kw < size[1]; ++kw) {
      const int64_t h = y[2] * window.stride[0] - window.padding[0] + kh;
      const int64_t w = y[3] * window.stride[1] - window.padding[1] + kw;
      if (h >= 0 && h < x[2] && w >= 0 && w < x[3]) visit(h, w, kh, kw);
    }
  }
}

// Visits (i, k, o) for each term of y[o] = Σ x[i] · weight[k].
template <typename Visitor>
void ForEachTerm(const kernel::Conv& op, const Shape& x, const Shape& weight, const Shape& y,
                 Visitor visit) {
  ForEachIndex(y, [&](const Index& o) {
    const int64_t group = o[1] / (y[1] / op.groups);
    ForEachInWindow(op.window, {weight[2], weight[3]}, x, o, [&](auto h, auto w, auto kh, auto kw) {
      for (int64_t c = 0; c < weight[1]; ++c) {
        visit(Index4{o[0], group * weight[1] + c, h, w}, Index4{o[1], c, kh, kw}, o);
      }
    });
  });
}

// The elements of x that output `o` pools.
std::vector<Index4> Pooled(const kernel::Pool& op, const Shape& x, const Index& o) {
  std::vector<Index4> places;
  ForEachInWindow(op.window, op.size, x, o, [&](auto h, auto w, auto /*kh*/, auto /*kw*/) {
    places.push_back({o[0], o[1], h, w});
  });
  return places;
}

Index4 FirstMaximum(const View& x, const std::vector<Index4>& places) {
  Index4 best = places[0];
  for (const Index4& i : places) {
    if (Beats(x[i], x[best])) best = i;
  }
  return best;
}

double Area(const kernel::Pool& op) { return static_cast<double>(op.size[0] * op.size[1]); }

}  // namespace

void Run(const kernel::Conv& op, const Views& in, const Views& out) {
  const View& x = in[0];
  const View& weight = in[1];
  Totals y(out[0].shape());
  if (in.size() > 2) ForEachIndex(out[0].shape(), [&](const Index& o) { y[o] = in[2](o[1]); });
  ForEachTerm(op, x.shape(), weight.shape(), out[0].shape(),
              [&](const auto& i, const auto& k, const auto& o) { y[o] += x[i] * weight[k]; });
  y.StoreTo(out[0]);
}

void Run(const kernel::ConvInputGrad& op, const Views& in, const Views& out) {
  const View& dy = in[0];
  const View& weight = in[1];
  Totals dx(out[0].shape());
  ForEachTerm(op, out[0].shape(), weight.shape(), dy.shape(),
              [&](const auto& i, const auto& k, const auto& o) { dx[i] += dy[o] * weight[k]; });
  dx.StoreTo(out[0]);
}

void Run(const kernel::ConvWeightGrad& op, const Views& in, const Views& out) {
  const View& x = in[0];
  const View& dy = in[1];
  Totals dweight(out[0].shape());
  ForEachTerm(op, x.shape(), out[0].shape(), dy.shape(),
              [&](const auto& i, const auto& k, const auto& o) { dweight[k] += x[i] * dy[o]; });
  dweight.StoreTo(out[0]);
  if (out.size() == 1) return;
  Totals dbias(out[1].shape());
  ForEachIndex(dy.shape(), [&](const Index& o) { dbias(o[1]) += dy[o]; });
  dbias.StoreTo(out[1]);
}

void Run(const kernel::Pool& op, const Views& in, const Views& out) {
  const View& x = in[0];
  Totals y(out[0].shape());
  ForEachIndex(out[0].shape(), [&](const Index& o) {
    const std::vector<Index4> places = Pooled(op, x.shape(), o);
    if (op.mode == kernel::PoolMode::kAverage) {
      for (const Index4& i : places) y[o] += x[i] / Area(op);
    } else {
      y[o] = places.empty() ? -HUGE_VAL : x[FirstMaximum(x, places)];
    }
  });
  y.StoreTo(out[0]);
}

void Run(const kernel::PoolGrad& op, const Views& in, const Views& out) {
  const View& dy = in[0];
  Totals dx(out[0].shape());
  ForEachIndex(dy.shape(), [&](const Index& o) {
    const std::vector<Index4> places = Pooled(op, out[0].shape(), o);
    if (op.mode == kernel::PoolMode::kAverage) {
      for (const Index4& i : places) dx[i] += dy[o] / Area(op);
    } else if (!places.empty()) {
      dx[FirstMaximum(in[1], places)] += dy[o];
    }
  });
  dx.StoreTo(out[0]);
}

}  // namespace lockstep::reference
