#include "kernels/base/os/threads.h"

#include <sched.h>

namespace lockstep {

void StopPreemptingOnWake() {
  const sched_param priority{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &priority);
}

}  // namespace lockstep
