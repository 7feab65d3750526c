/* A child can use a model that was idle at the fork, and is told of one that was running. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static DLRModelHandle counting_to(int32_t steps) {
  DLRModelHandle model = load("while_loop");
  OK(SetDLRInput(&model, "steps", SHAPE(1), &steps, 1));
  OK(SetDLRInput(&model, "x", SHAPE(16), (float[16]){0}, 1));
  return model;
}

static void *run(void *model) {
  RunDLRModel(model);
  return NULL;
}

int main(void) {
  DLRModelHandle idle = counting_to(3), busy = counting_to(INT32_MAX);
  pthread_t thread;
  clockid_t clock;
  struct timespec used = {0};
  OK(pthread_create(&thread, NULL, run, &busy));
  OK(pthread_getcpuclockid(thread, &clock));
  /* Only the run can take this much of that thread's time. */
  while (used.tv_sec == 0 && used.tv_nsec < 100000000) OK(clock_gettime(clock, &used));

  if (fork() == 0) {
    float y[16];
    OK(RunDLRModel(&idle));
    OK(GetDLROutput(&idle, 0, y));
    CHECK(y[15] == 3);
    FAILS_WITH(RunDLRModel(&busy), "forked while another thread");
    OK(DeleteDLRModel(&busy));
    _exit(0);
  }
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  _exit(0);
}
