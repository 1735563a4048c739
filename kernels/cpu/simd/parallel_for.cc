#include "kernels/cpu/simd/parallel_for.h"

#include <omp.h>

#include <algorithm>

namespace lockstep::cpu::internal {

void RunOnTeam(int threads, int64_t count, RangeFunction function, const void* body) {
#pragma omp parallel num_threads(threads)
  {
    // OpenMP may grant fewer threads than were asked for.
    const int64_t parts = std::min<int64_t>(omp_get_num_threads(), count);
    const int thread = omp_get_thread_num();
    if (thread < parts) {
      function(body, count * thread / parts, count * (thread + 1) / parts, thread);
    }
  }
}

}  // namespace lockstep::cpu::internal
