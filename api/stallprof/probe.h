/* For the handlers that `stallprof simulate --probe "on ... do call NAME"` calls. Valid C and C++.
 *
 * Build them as a shared library, and name it with --probe-library. They run in the simulator, one
 * call at a time and some way behind the program, so they cannot read the program's memory. Each
 * process of the program has a copy of the library, whose destructors run as that process ends. */
#ifndef STALLPROF_PROBE_H_
#define STALLPROF_PROBE_H_

#include <stddef.h>
#include <stdint.h>

enum stallprof_operation {
  STALLPROF_INSTRUCTION = 0,
  STALLPROF_LOAD = 1,
  STALLPROF_STORE = 2,
  STALLPROF_FUNCTION_ENTRY = 3,
  STALLPROF_FUNCTION_EXIT = 4
};

enum stallprof_level { STALLPROF_L1 = 1, STALLPROF_L2 = 2, STALLPROF_L3 = 4, STALLPROF_TLB = 8 };

/* Its texts are never null, and last until the handler returns. Fields are only ever added at the
 * end. */
struct stallprof_probe_event {
  size_t size;    /* Of this struct. */
  int rule;       /* Which --probe fired, from 1. */
  uint64_t fired; /* How often it has in this process, with this time. */
  int pid;
  int tid;
  enum stallprof_operation operation;
  const char* function;
  const char* file;
  int line;
  /* The rest are 0 or empty except in a load or a store. */
  const char* data;
  uint64_t address;
  size_t bytes;
  unsigned missed; /* The stallprof_levels at which it missed. */
};

/* Declares or defines a handler, in C or C++: STALLPROF_PROBE(count_misses, event) { ... } */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#ifdef __cplusplus
#define STALLPROF_PROBE(name, event) extern "C" void name(const struct stallprof_probe_event* event)
#else
#define STALLPROF_PROBE(name, event) void name(const struct stallprof_probe_event* event)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
