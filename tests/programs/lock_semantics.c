// Prints what the unusual uses of locks return, which must not depend on the profiler.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <threads.h>
#include <unistd.h>

#define SHOW(call)                                      \
  do {                                                  \
    errno = 77;                                         \
    const int result = (call);                          \
    printf("%s: %d, errno %d\n", #call, result, errno); \
  } while (0)

static pthread_mutex_t robust;
static sem_t semaphore;

static void* DieHolding(void* unused) {
  pthread_mutex_lock(&robust);
  return unused;
}

static void* TakeWhenCancelled(void* unused) {
  pthread_cancel(pthread_self());
  sem_wait(&semaphore);
  return unused;
}

static void* PostLater(void* unused) {
  usleep(20000);
  sem_post(&semaphore);
  return unused;
}

static void* InThread(void* (*routine)(void*)) {
  pthread_t thread;
  void* result = NULL;
  pthread_create(&thread, NULL, routine, NULL);
  pthread_join(thread, &result);
  return result;
}

#ifdef __x86_64__
int OldInit(pthread_cond_t*, void*);
int OldWait(pthread_cond_t*, pthread_mutex_t*, const struct timespec*);
int OldDestroy(pthread_cond_t*);
__asm__(".symver OldInit, pthread_cond_init@GLIBC_2.2.5");
__asm__(".symver OldWait, pthread_cond_timedwait@GLIBC_2.2.5");
__asm__(".symver OldDestroy, pthread_cond_destroy@GLIBC_2.2.5");
#endif

int main(void) {
  const struct timespec past = {1, 0};
  const struct timespec unsound = {1, -1};
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&robust, &attributes);
  InThread(DieHolding);
  SHOW(pthread_mutex_lock(&robust));
  pthread_mutex_unlock(&robust);
  SHOW(pthread_mutex_lock(&robust));
  SHOW(pthread_mutex_lock(&robust));

  pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER;
  pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
  mtx_t standard;
  mtx_init(&standard, mtx_timed);
  SHOW(pthread_rwlock_timedwrlock(&table, &unsound));
  SHOW(pthread_mutex_clocklock(&plain, CLOCK_THREAD_CPUTIME_ID, &past));
  for (int i = 0; i < 2; ++i) {
    SHOW(pthread_mutex_lock(&checked));
    SHOW(pthread_mutex_lock(&recursive));
    SHOW(pthread_mutex_timedlock(&plain, &past));
    SHOW(pthread_rwlock_wrlock(&table));
    SHOW(mtx_timedlock(&standard, &past));
  }
  for (int i = 0; i < 3; ++i) SHOW(pthread_mutex_unlock(&recursive));

  sem_init(&semaphore, 0, 1);
  SHOW(InThread(TakeWhenCancelled) == PTHREAD_CANCELED);
  SHOW(sem_timedwait(&semaphore, &unsound));
  SHOW(sem_timedwait(&semaphore, &past));
  SHOW(sem_timedwait(&semaphore, &past));
  pthread_t poster;
  pthread_create(&poster, NULL, PostLater, NULL);
  SHOW(sem_wait(&semaphore));

#ifdef __x86_64__
  pthread_cond_t old = PTHREAD_COND_INITIALIZER;
  OldInit(&old, NULL);
  SHOW(OldWait(&old, &plain, &past));
  SHOW(old.__size[8] == 0 && *(void**)&old > (void*)4096);  // It points to a newer one.
  SHOW(OldDestroy(&old));
#endif
}
