// Code common to the transparency cases. Include this before any other header.
#pragma once

// NOLINTBEGIN(modernize-use-nullptr): this header is C too.

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { STATUS_UNSUPPORTED = 77, STATUS_CHECK_FAILED = 99 };

// Keeps a function as a real frame under its own name: not inlined, cloned or merged.
#define FRAME __attribute__((noipa, unused))

#define TEXT_OF(x) #x
#define LINE_TEXT(line) TEXT_OF(line)
#define CHECK(condition) \
  ((condition) ? (void)0 : fail("FAILED line " LINE_TEXT(__LINE__) ": " #condition "\n"))

// Safe in a signal handler and on a small stack.
__attribute__((noreturn)) static inline void fail(const char *message) {
  ssize_t written = write(STDOUT_FILENO, message, strlen(message));
  (void)written;
  _exit(STATUS_CHECK_FAILED);
}

static inline double thread_cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// Spends `seconds` of this thread's CPU time, and checks that samples disturb neither errno nor
// floating-point registers.
FRAME static void burn(double seconds) {
  static const volatile double one = 1;
  const int steps = 50000;
  volatile int *error = &errno;
  const int saved = *error;
  const double end = thread_cpu_seconds() + seconds;
  do {
    double sum = 0;
    *error = EDOM;
    for (int i = 0; i < steps; i++) sum += one;
    CHECK(sum == steps);
    CHECK(*error == EDOM);
  } while (thread_cpu_seconds() < end);
  *error = saved;
}

// Defines a named caller of burn, so that an `under=` expectation can find one phase of a run.
#define PHASE(name) \
  FRAME static void name(double seconds) { burn(seconds); }

// Allocates, touches and frees blocks of mixed sizes.
FRAME static void churn_heap(int rounds) {
  for (int i = 0; i < rounds; i++) {
    const size_t size = (size_t)16 << (i % 13);
    volatile char *block = (volatile char *)malloc(size);
    CHECK(block != NULL);
    block[0] = 1;
    block[size - 1] = 1;
    free((void *)block);
  }
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, argument) == 0);
  return thread;
}

static inline void *join_thread(pthread_t thread) {
  void *result;
  CHECK(pthread_join(thread, &result) == 0);
  return result;
}

static inline pid_t fork_flushed(void) {
  fflush(stdout);
  const pid_t child = fork();
  CHECK(child >= 0);
  return child;
}

// The child's exit code, or minus the signal that killed it.
static inline int wait_for(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

// This executable's path with `suffix` appended. The caller owns the result.
static inline char *own_path(const char *suffix) {
  char self[PATH_MAX] = {0};
  char *path;
  CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  CHECK(asprintf(&path, "%s%s", self, suffix) > 0);
  return path;
}

static inline void *open_library(const char *path, int flags) {
  void *library = dlopen(path, flags);
  CHECK(library != NULL);
  return library;
}

static inline void *find_symbol(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  CHECK(symbol != NULL);
  return symbol;
}

// `size` writable bytes with an inaccessible page below and above them.
static inline char *guarded_stack(size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t rounded = (size + page - 1) / page * page;
  char *base =
      (char *)mmap(NULL, rounded + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(base != MAP_FAILED);
  CHECK(mprotect(base + page, rounded, PROT_READ | PROT_WRITE) == 0);
  return base + page;
}

// An executable copy of `code`, as a JIT compiler would make it.
static inline void *executable_copy(const void *code, size_t size) {
  void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(copy != MAP_FAILED);
  memcpy(copy, code, size);
  CHECK(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0);
  return copy;
}
// NOLINTEND(modernize-use-nullptr)
