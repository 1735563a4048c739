#include <algorithm>

#include "kernels/reference/kernels.h"

namespace lockstep::reference {
namespace {

// Row t of a times row s of b, in the head that `query` = (batch, head, t) names.
double Dot(const View& a, const Index& query, const View& b, int64_t s) {
  double sum = 0;
  for (int64_t d = 0; d < a.size(3); ++d) {
    sum += a(query[0], query[1], query[2], d) * b(query[0], query[1], s, d);
  }
  return sum;
}

// Of the keys that one query sees.
std::vector<double> Scores(const kernel::Attention& op, const View& q, const View& k,
                           const View* segments, const Index& query) {
  std::vector<double> scores(op.causal ? std::min(query[2] + 1, k.size(2)) : k.size(2));
  for (int64_t s = 0; s < std::ssize(scores); ++s) {
    const bool is_seen =
        segments == nullptr || (*segments)(query[0], s) == (*segments)(query[0], query[2]);
    scores[s] = is_seen ? op.scale * Dot(q, query, k, s) : -HUGE_VAL;
  }
  return scores;
}

}  // namespace

void Run(const kernel::Matmul& op, const Views& in, const Views& out) {
  const View& a = in[0];
  const View& b = in[1];
  const size_t last = a.shape().size() - 1;
  ForEachIndex(out[0].shape(), [&](const Index& mn) {
    double sum = in.size() > 2 ? in[2][mn] : 0.0;
    Index mk = mn;
    Index kn = mn;
    for (int64_t k = 0; k < a.size(last); ++k) {
      mk[last] = kn[last - 1] = k;
      sum += a[mk] * b[kn];
    }
    if (out.size() > 1) out[1][mn] = sum;
    out[0][mn] = op.activation ? Evaluate(*op.activation, sum, 0, 0) : sum;
  });
}

void Run(const kernel::Attention& op, const Views& in, const Views& out) {
  const View& v = in[2];
  Totals y(out[0].shape());
  ForEachIndex(out[1].shape(), [&](const Index& query) {
    const auto [b, h, t] = std::array{query[0], query[1], query[2]};
    const std::vector<double> scores =
        Scores(op, in[0], in[1], in.size() > 3 ? &in[3] : nullptr, query);
    const double log_sum = LogSumExp(scores);
    for (int64_t s = 0; s < std::ssize(scores); ++s) {
      const double p = std::exp(scores[s] - log_sum);
      for (int64_t d = 0; d < v.size(3); ++d) y(b, h, t, d) += p * v(b, h, s, d);
    }
    out[1][query] = log_sum;
  });
  y.StoreTo(out[0]);
}

void Run(const kernel::AttentionGrad& op, const Views& in, const Views& out) {
  const View& dy = in[0];
  const View& q = in[1];
  const View& k = in[2];
  const View& v = in[3];
  const View& y = in[4];
  const View& log_sum = in[5];
  Totals dq(q.shape());
  Totals dk(k.shape());
  Totals dv(v.shape());
  ForEachIndex(log_sum.shape(), [&](const Index& query) {
    const auto [b, h, t] = std::array{query[0], query[1], query[2]};
    const std::vector<double> scores = Scores(op, q, k, in.size() > 6 ? &in[6] : nullptr, query);
    const double mean_dp = Dot(dy, query, y, t);
    for (int64_t s = 0; s < std::ssize(scores); ++s) {
      const double p = std::exp(scores[s] - log_sum[query]);
      const double dscore = p * (Dot(dy, query, v, s) - mean_dp);
      for (int64_t d = 0; d < q.size(3); ++d) {
        dq(b, h, t, d) += op.scale * dscore * k(b, h, s, d);
        dk(b, h, s, d) += op.scale * dscore * q(b, h, t, d);
        dv(b, h, s, d) += p * dy(b, h, t, d);
      }
    }
  });
  dq.StoreTo(out[0]);
  dk.StoreTo(out[1]);
  dv.StoreTo(out[2]);
}

}  // namespace lockstep::reference
