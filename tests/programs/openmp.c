// Parallel regions with planted waits. The argument names a scene. The program prints what it
// measured itself as "KEY SECONDS", and a comment names each directive whose line a test needs.
#include <omp.h>
#include <signal.h>
#include <stallprof/stallprof.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile long sink;

static double Read(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double Now(void) { return Read(CLOCK_MONOTONIC); }

// Returns how long it really took.
static double Sleep(int ms) {
  const double began = Now();
  usleep(1000 * ms);
  return Now() - began;
}

static NOINLINE void Compute(int ms) {
  const double until = Read(CLOCK_THREAD_CPUTIME_ID) + 1e-3 * ms;
  while (Read(CLOCK_THREAD_CPUTIME_ID) < until) {
    for (int i = 0; i < 20000; ++i) sink = i;
  }
}

static void Print(const char* key, double seconds) {
#pragma omp critical(output)
  printf("%s %.6f\n", key, seconds);
}

static NOINLINE void Forms(void) {
  long sum = 0;
  for (int round = 0; round < 7; ++round) {
#pragma omp parallel for reduction(+ : sum)  // static
    for (int i = 0; i < 100; ++i) sum += i;
  }
  for (int round = 0; round < 5; ++round) {
#pragma omp parallel for schedule(dynamic, 3)  // dynamic
    for (int i = 0; i < 100; ++i) {
#pragma omp atomic
      sum += i;
    }
  }
  for (int round = 0; round < 4; ++round) {
#pragma omp parallel for schedule(runtime) ordered  // ordered
    for (int i = 0; i < 10; ++i) {
#pragma omp ordered
      sum = sum * 3 % 1000003 + i;
    }
  }
  for (int round = 0; round < 3; ++round) {
#pragma omp parallel sections  // sections
    {
#pragma omp section
      sink = 1;
#pragma omp section
      sink = 2;
    }
  }
  for (int round = 0; round < 2; ++round) {
#pragma omp parallel reduction(task, + : sum)  // tasks
    {
      int copy = 0;
#pragma omp single copyprivate(copy)
      copy = 5;
#pragma omp task in_reduction(+ : sum)
      sum += copy;
    }
  }
  for (int round = 0; round < 6; ++round) {
#pragma omp parallel num_threads(1)  // alone
    sum += omp_get_num_threads();
  }
  Print("sum", (double)sum);
}

// Thread 0 is late, at a barrier and then at the end. The worker is left idle.
static NOINLINE void Imbalance(void) {
  double work[2] = {0, 0};
  double wait[2] = {0, 0};
  double arrived[2];
  double parallel = 0;
  for (int round = 0; round < 2; ++round) {
    const double began = Now();
#pragma omp parallel  // uneven
    {
      const int me = omp_get_thread_num();
      work[me] += Sleep(me == 0 ? 80 : 20);
      const double before = Now();
#pragma omp barrier
      wait[me] += Now() - before;
      work[me] += Sleep(me == 0 ? 80 : 20);
      arrived[me] = Now();
    }
    for (int i = 0; i < 2; ++i) wait[i] += Now() - arrived[i];
    parallel += Now() - began;
  }
  Print("work0", work[0]);
  Print("work1", work[1]);
  Print("wait0", wait[0]);
  Print("wait1", wait[1]);
  Print("parallel", parallel);
  Print("serial", Sleep(300));
}

static NOINLINE void Locks(void) {
  omp_lock_t lock;
  omp_nest_lock_t nest;
  omp_init_lock(&lock);
  omp_init_nest_lock(&nest);
  double locked = 0;
  double critical = 0;
#pragma omp parallel reduction(+ : locked, critical)  // locks
  {
#pragma omp barrier
    double before = Now();
    omp_set_lock(&lock);
    locked += Now() - before;
    Sleep(100);
    omp_unset_lock(&lock);
#pragma omp barrier
    before = Now();
    omp_set_nest_lock(&nest);
    omp_set_nest_lock(&nest);
    locked += Now() - before;
    Sleep(50);
    omp_unset_nest_lock(&nest);
    omp_unset_nest_lock(&nest);
#pragma omp barrier
    before = Now();
#pragma omp critical(slow)
    {
      critical += Now() - before;
      Sleep(100);
    }
#pragma omp master
    omp_set_lock(&lock);
#pragma omp barrier
    // A test that fails is no wait.
    if (omp_get_thread_num() == 1 && !omp_test_lock(&lock)) Sleep(100);
  }
  Print("lock", locked);
  Print("critical", critical);
}

// Both threads run the tasks from inside barriers.
static NOINLINE void Tasks(void) {
  double work = 0;
#pragma omp parallel  // tasking
  for (int round = 0; round < 2; ++round) {
#pragma omp master
    for (int i = 0; i < 8; ++i) {
#pragma omp task shared(work)
      {
        const double slept = Sleep(25);
#pragma omp atomic
        work += slept;
      }
    }
    if (round == 0) {
#pragma omp barrier
    }
  }
  Print("work", work);
}

static void* volatile block;

static NOINLINE void Inner(int ms) {
#pragma omp parallel  // inner
  {
    block = malloc(1 << 20);
    Compute(ms);
    sink = ms;
  }
}

static NOINLINE void FromLeft(void) { Inner(50); }
static NOINLINE void FromRight(void) { Inner(51); }

static NOINLINE void FromOuter(int ms) {
#pragma omp parallel  // outer
  Inner(ms);
}

static NOINLINE void Paths(void) {
  omp_set_max_active_levels(2);
  FromLeft();
  FromRight();
  FromOuter(30);
}

static NOINLINE void Killed(void) {
#pragma omp parallel  // killed
  if (omp_get_thread_num() == 0) {
    Print("slept", Sleep(200));
    fflush(stdout);
    raise(SIGKILL);
  }
}

// Returns the worker's time.
static NOINLINE double Brief(int ms) {
  double work[2];
#pragma omp parallel  // brief
  work[omp_get_thread_num()] = Sleep(ms);
  return work[1];
}

static NOINLINE void Paused(void) {
  double work = Brief(50);
  stallprof_pause();
  Brief(100);
  Sleep(100);
  stallprof_resume();
  work += Brief(50);
  stallprof_pause();
  Sleep(200);
  Print("work", work);
}

int main(int argc, char** argv) {
  const char* scene = argc > 1 ? argv[1] : "";
  omp_set_num_threads(2);
  if (strcmp(scene, "forms") == 0) Forms();
  if (strcmp(scene, "imbalance") == 0) Imbalance();
  if (strcmp(scene, "locks") == 0) Locks();
  if (strcmp(scene, "tasks") == 0) Tasks();
  if (strcmp(scene, "paths") == 0) Paths();
  if (strcmp(scene, "killed") == 0) Killed();
  if (strcmp(scene, "paused") == 0) Paused();
  return 0;
}
