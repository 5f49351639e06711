// Works below 60,000 realigned frames, which take longer to walk than a sample's period.
// Guards against: one sample following on another, so that the program never runs again.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: share=25
#include "case.h"

#include <alloca.h>

FRAME static int descend(int depth, size_t size) {
  _Alignas(64) volatile char aligned[8];
  volatile char *extra = alloca(size);
  aligned[0] = extra[0] = 0;
  if (depth > 0) return descend(depth - 1, size) + aligned[0] + extra[0];
  for (int i = 0; i < 40; i++) burn(0.01);
  return 0;
}

FRAME static void *worker(void *unused) { return (char *)unused + descend(60000, 8); }

int main(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, 64 << 20) == 0);
  CHECK(pthread_create(&thread, &attributes, worker, NULL) == 0);
  return join_thread(thread) != NULL;
}
