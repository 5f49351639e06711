// A C program loads a C++ plugin that replaces operator new, and another that keeps the usual one.
// Guards against: exported operators that hide a plugin's own, or have nothing to call.
// build: g++ -O2 -g -fno-builtin -fno-optimize-sibling-calls "$SRC" -DPLUGIN -DREPLACES -shared -fPIC -o "$OUT.own.so"
// build: g++ -O2 -g -fno-builtin -fno-optimize-sibling-calls "$SRC" -DPLUGIN -shared -fPIC -o "$OUT.usual.so"
// build: gcc -O2 -g -fno-optimize-sibling-calls -pthread -x c "$SRC" -o "$OUT" -ldl
#include "case.h"

#ifdef PLUGIN
#include <new>

static int calls;

#ifdef REPLACES
void *operator new(size_t size) {
  calls++;
  return malloc(size);
}
void operator delete(void *block) noexcept { free(block); }
#endif

extern "C" int plugin_run() {
  operator delete(operator new(100));
  try {
    operator delete(operator new(SIZE_MAX / 2));
  } catch (const std::bad_alloc &) {
    calls += 10;
  }
  return calls;
}
#else
static int run(const char *suffix) {
  return ((int (*)(void))find_symbol(open_library(own_path(suffix), RTLD_NOW), "plugin_run"))();
}

int main(void) {
  printf("own %d\n", run(".own.so"));
  printf("usual %d\n", run(".usual.so"));
  burn(0.4);
  return 0;
}
#endif
