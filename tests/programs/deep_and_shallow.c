// deep_and_shallow FRAMES SECONDS PAGES: spends SECONDS of CPU time at the top of the stack, and as
// much again FRAMES calls deep. Then it touches PAGES fresh pages.
#include "../transparency/cases/case.h"

PHASE(shallow)
PHASE(deep)

FRAME static void descend(int frames, double seconds) {
  frames == 0 ? deep(seconds) : descend(frames - 1, seconds);
  __asm__ volatile("");
}

FRAME static void touch(long pages) {
  const long page = sysconf(_SC_PAGESIZE);
  volatile char* memory =
      mmap(NULL, 100 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (long i = 0; i < pages; i++) {
    if (i % 100 == 0) madvise((void*)memory, 100 * page, MADV_DONTNEED);
    memory[i % 100 * page] = 1;
  }
}

int main(int argc, char** argv) {
  CHECK(argc == 4);
  shallow(atof(argv[2]));
  descend(atoi(argv[1]), atof(argv[2]));
  touch(atol(argv[3]));
  return 0;
}
