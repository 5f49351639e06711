// Ways of meeting an OpenMP runtime other than by directives. A macro chooses one.
#include <dlfcn.h>
#include <stdio.h>

#if defined(HOST)
// Has no OpenMP, looks for it, and then loads the libraries that it is given.
void GOMP_barrier(void) __attribute__((weak));
void omp_set_lock(void*) __attribute__((weak));

int main(int argc, char** argv) {
  printf("%d %d %d\n", GOMP_barrier != NULL, omp_set_lock != NULL,
         dlsym(RTLD_DEFAULT, "GOMP_parallel") != NULL);
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) return 1;
    printf("%d\n", ((int (*)(int))dlsym(library, "CountThreads"))(i + 1));
  }
  return 0;
}

#elif defined(PLUGIN)
#include <omp.h>

int CountThreads(int wanted) {
  int threads = 0;
  omp_set_num_threads(wanted);
#pragma omp parallel  // plugin
#pragma omp critical
  threads += omp_get_num_threads() == wanted;
  return threads;
}

#elif defined(TOOL)
static void OnRegion(void) { puts("the tool saw a region"); }

static int Initialize(void* (*look_up)(const char*)) {
  ((int (*)(int, void (*)(void)))look_up("ompt_set_callback"))(3, OnRegion);
  return 1;
}

static void Finalize(void) {}

void* ompt_start_tool(void) {
  static struct {
    int (*initialize)(void* (*)(const char*));
    void (*finalize)(void);
    long data;
  } tool = {Initialize, Finalize, 0};
  return &tool;
}

#else
// As GCC compiled a region before version 4.9.
void GOMP_parallel_start(void (*body)(void*), void* data, unsigned threads);
void GOMP_parallel_end(void);

static void Body(void* count) { __atomic_add_fetch((int*)count, 1, __ATOMIC_RELAXED); }

int main(void) {
  int count = 0;
  for (int round = 0; round < 4; ++round) {
    GOMP_parallel_start(Body, &count, 3);
    Body(&count);
    GOMP_parallel_end();
  }
  printf("%d\n", count);
  return 0;
}
#endif
