// Is built with ThreadSanitizer, which wraps threads, signals and clocks itself.
// Guards against: entering a sanitizer from the handler, or before it has started.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -fsanitize=thread -o "$OUT"
// needs: libtsan2
// expect: share=10
#include "case.h"

FRAME static void *worker(void *unused) {
  churn_heap(500);
  burn(0.3);
  return unused;
}

int main(void) {
  const pthread_t thread = start_thread(worker, NULL);
  burn(0.3);
  join_thread(thread);
  puts("no race");
  return 0;
}
