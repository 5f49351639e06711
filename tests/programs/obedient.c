// Says "ready", then obeys one letter a line: w works for 0.3 s, s prints how many SIGUSR1 have
// come, and x overwrites the profiler's shared memory. Each is answered with a line.
#include "../transparency/cases/case.h"

static volatile sig_atomic_t signals;

static void count(int number) { signals += number == SIGUSR1; }

static void scribble(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[512];
  unsigned long from, to;
  while (fgets(line, sizeof line, maps))
    if (strstr(line, "/SYSV") && sscanf(line, "%lx-%lx", &from, &to) == 2)
      memset((void*)from, 0x5a, to - from);
  fclose(maps);
}

int main(void) {
  signal(SIGUSR1, count);
  setlinebuf(stdout);
  puts("ready");
  for (char line[8]; fgets(line, sizeof line, stdin);) {
    if (line[0] == 'w') burn(0.3), churn_heap(1000);
    if (line[0] == 'x') scribble();
    printf("%d\n", signals);
  }
  return 7;
}
