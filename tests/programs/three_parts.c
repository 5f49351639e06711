// Three functions that take 0.2, 0.3 and 0.1 s of CPU time. The first argument
// multiplies the second function's time. With -DEDITED every line and address moves.
#include <stdlib.h>
#include <time.h>

static volatile double sink;

#ifdef EDITED
#line 500
__attribute__((noipa, used)) static void added_later(void) { sink = (double)rand(); }
#endif

static double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

__attribute__((noipa)) static void assemble(double seconds) {
  for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
    for (int i = 0; i < 400000; ++i) sink += 1;
  }
}

__attribute__((noipa)) static void solve(double seconds) {
  for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
    for (int i = 0; i < 400000; ++i) sink += 2;
  }
}

__attribute__((noipa)) static void output(double seconds) {
  for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
    for (int i = 0; i < 400000; ++i) sink += 3;
  }
}

int main(int count, char** arguments) {
  assemble(0.2);
  solve(0.3 * (count > 1 ? atof(arguments[1]) : 1));
  output(0.1);
  return 0;
}
