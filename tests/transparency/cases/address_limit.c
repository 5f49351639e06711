// Lowers its limit on address space until nothing more can be mapped, and goes on allocating.
// Guards against: a hook that cannot do without memory of its own.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
#include "case.h"

#include <malloc.h>
#include <sys/resource.h>

FRAME static void *worker(void *unused) { return unused; }

int main(void) {
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  churn_heap(13);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstack(&attributes, guarded_stack(1 << 18), 1 << 18) == 0);
  const struct rlimit none = {0, 0};
  CHECK(setrlimit(RLIMIT_AS, &none) == 0);
  pthread_t thread;
  CHECK(pthread_create(&thread, &attributes, worker, NULL) == 0);
  join_thread(thread);
  churn_heap(1000);
  burn(0.4);
  return 0;
}
