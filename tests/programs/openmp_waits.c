// openmp_waits DELAY: on 2 threads, one scene for each way of waiting. In each, one thread takes
// DELAY seconds more than the other.
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "planted_delay.h"

static atomic_int is_held;

static void work(const char* scene, int late) {
  nap(0.005 + (omp_get_thread_num() == late ? delay_seconds : 0));
  arrive(scene, omp_get_thread_num());
}

static void await_holder(const char* scene) {
  while (!atomic_exchange(&is_held, 0)) nap(0.001);
  work(scene, -1);
}

SCENE explicit_barrier(void) {
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 1) crunch(delay_seconds);
    arrive("explicit_barrier", omp_get_thread_num());
#pragma omp barrier
    nap(0.001);
  }
}

SCENE critical(void) {
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 1) await_holder("critical");
#pragma omp critical
    if (omp_get_thread_num() == 0) {
      is_held = 1;
      work("critical", 0);
    }
  }
}

SCENE lock(void) {
  omp_lock_t mutex;
  omp_init_lock(&mutex);
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 0) await_holder("lock");
    omp_set_lock(&mutex);
    if (omp_get_thread_num() == 1) {
      is_held = 1;
      work("lock", 1);
    }
    omp_unset_lock(&mutex);
  }
  omp_destroy_lock(&mutex);
}

// The many calls that follow the serial part must not blur it.
SCENE serial(void) {
#pragma omp parallel num_threads(2)
  nap(0.001);
  arrive("serial", 1);
  crunch(delay_seconds);
  arrive("serial", 0);
#pragma omp parallel num_threads(2)
  for (int i = 0; i < 300; ++i) nap(1e-5);
}

// The program's last region, whose end the worker never sees.
SCENE region_end(void) {
#pragma omp parallel num_threads(2)
  work("region_end", 0);
}

int main(int argc, char** argv) {
  delay_seconds = argc > 1 ? atof(argv[1]) : 0;
  explicit_barrier();
  critical();
  lock();
  serial();
  region_end();
  return 0;
}
