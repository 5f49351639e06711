// Links a library whose constructor works and starts a thread before main.
// Guards against: starting to sample only after the program's libraries have run.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -DLIBRARY -shared -fPIC -o "$OUT.so"
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -Wl,--no-as-needed "$OUT.so" -o "$OUT"
// expect: root=on_load,worker under=on_load:30,worker:30
#include "case.h"

#ifdef LIBRARY
FRAME static void *worker(void *unused) {
  burn(0.2);
  return unused;
}

__attribute__((constructor)) FRAME static void on_load(void) {
  burn(0.2);
  join_thread(start_thread(worker, NULL));
}
#else
int main(void) { return puts("loaded") < 0; }
#endif
