/* y = x + the sum of w, and the id of the process. A negative x is one of the faults of faulty.rs. */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tvm_abi.h"

#define INTS(n) ((int32_t *)((DLTensor *)values[n].v_handle)->data)

static volatile int zero;

static int recurse(volatile char *above) {
  volatile char frame[1024] = {*above};
  return zero ? 0 : recurse(frame) + frame[1];
}

static void commit(int fault, int32_t *input) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  switch (fault) {
    case -1: *(volatile int *)(intptr_t)zero = 1; break;
    case -2: abort();
    case -3: zero = fault / zero; break;
    case -4: __builtin_trap();
    case -5: raise(SIGKILL); break;
    case -6: exit(3);
    case -7: zero = recurse(""); break;
    case -8: *input = 0; abort();
    case -9:
      for (int descriptor = 3; descriptor < 64; descriptor++) send(descriptor, "nonsense", 8, 0);
      break;
    case -10:
      prctl(PR_SET_NAME, "hanging");
      while (!zero) {}
  }
}

#ifdef AT_LOAD
__attribute__((constructor)) static void at_load(void) { commit(AT_LOAD, 0); }
#endif

int kernel(TVMValue *values, int *codes, int count, TVMValue *result, int *result_code, void *unused) {
  int32_t sum = *INTS(0);
  if (sum < 0) commit(sum, INTS(0));
  for (int64_t i = 0; i < ((DLTensor *)values[1].v_handle)->shape[0]; i++) sum += INTS(1)[i];
  *INTS(2) = sum;
  *INTS(3) = getpid();
  return 0;
}
