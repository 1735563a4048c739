#include <sched.h>
#include <xmmintrin.h>

#include "kernels/base/os/threads.h"

namespace lockstep {

void StopPreemptingOnWake() {
  const sched_param priority{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &priority);
}

void FlushDenormalsToZero() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }

void PauseSpinning() { _mm_pause(); }

}  // namespace lockstep
