// Prints, as its process ends, how often each rule called it and what the last call said.
#include <stallprof/probe.h>
#include <stdio.h>

static unsigned long calls[8];
static char last[8][200];

STALLPROF_PROBE(myHandler, event) {
  ++calls[event->rule];
  snprintf(last[event->rule], sizeof last[0], "%s|%s|%zu|%u", event->function, event->data,
           event->bytes, event->missed & STALLPROF_L1);
}

__attribute__((destructor)) static void report(void) {
  for (int rule = 1; rule < 8; ++rule) {
    if (calls[rule] != 0) printf("%lu %s\n", calls[rule], last[rule]);
  }
}
