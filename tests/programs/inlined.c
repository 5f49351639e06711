// Spends its time on one line of an inlined function. The tests find the lines by their marks.
static volatile double sink;

static inline __attribute__((always_inline)) void inner(void) {
  for (long i = 0; i < 150000000; i++) sink += 1;  // hot line
}

__attribute__((noinline)) void exported_neighbour(void) { sink = 0; }

__attribute__((noinline)) static void outer(void) {
  inner();  // call line
}

int main(void) {
  exported_neighbour();
  outer();
  return VERSION;
}
