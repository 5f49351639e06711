// F is called 3 times, and loads one element from each of A's 2,048 lines, which no L1 of 32 KiB
// keeps. G stores to 100 of them, and B is only ever loaded, 50 times.
enum { LINES = 2048 };
volatile double A[8 * LINES] __attribute__((aligned(64)));
volatile double B[50];
static volatile double sink;

__attribute__((noipa)) static void G(void) {
  for (int i = 0; i < 100; i++) A[8 * (LINES - 1 - i)] = i;
}

__attribute__((noipa)) static void F(void) {
  for (int i = 0; i < LINES; i++) sink = A[8 * i];
}

int main(void) {
  for (int i = 0; i < 3; i++) F();
  G();
  for (int i = 0; i < 50; i++) sink = B[i];
  return 0;
}
