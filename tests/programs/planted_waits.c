// Waits in each kind of call, and prints for each the function that waited and how long it took.
// With an argument, it says "ready" after some I/O and sleeps, and then waits for ever.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa)) static

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static pthread_t helper;
static _Atomic int turn;
static int is_signalled;

static double Now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

// Lets the main thread get to its next wait, and stay there for a while.
static void Dawdle(int step) {
  while (turn < step) usleep(1000);
  usleep(80000);
}

static void* Help(void* unused) {
  pthread_mutex_lock(&mutex);
  pthread_rwlock_wrlock(&table);
  turn = 1;
  Dawdle(2);
  pthread_mutex_unlock(&mutex);
  Dawdle(3);
  pthread_rwlock_unlock(&table);
  Dawdle(4);
  pthread_mutex_lock(&guard);
  is_signalled = 1;
  pthread_mutex_unlock(&guard);
  pthread_cond_signal(&condition);
  Dawdle(5);
  sem_post(&semaphore);
  Dawdle(6);
  pthread_barrier_wait(&barrier);
  Dawdle(7);
  return unused;
}

APART void Nap(int milliseconds) { nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL); }
APART void ShortNaps(void) {
  for (int i = 0; i < 5; ++i) Nap(10);
}
APART void LongNap(void) { Nap(150); }
APART void OnMutex(void) { pthread_mutex_lock(&mutex); }
APART void OnTable(void) { pthread_rwlock_rdlock(&table); }
APART void OnCondition(void) {
  while (!is_signalled) pthread_cond_wait(&condition, &guard);
}
APART void OnSemaphore(void) { sem_wait(&semaphore); }
APART void OnBarrier(void) { pthread_barrier_wait(&barrier); }
APART void OnJoin(void) { pthread_join(helper, NULL); }
APART void OnPoll(void) { poll(NULL, 0, 60); }
APART void OnChild(void) { waitpid(-1, NULL, 0); }
APART void OnFutex(void) {
  syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 60000000});
}
APART void Unseen(void) { syscall(SYS_nanosleep, &(struct timespec){0, 300000000}, NULL); }
APART void Uncontended(void) {
  for (int i = 0; i < 1000; ++i) {
    pthread_mutex_unlock(&mutex);
    pthread_mutex_lock(&mutex);
    pthread_rwlock_unlock(&table);
    pthread_rwlock_rdlock(&table);
    sem_post(&semaphore);
    sem_wait(&semaphore);
    poll(NULL, 0, 0);
  }
}

APART void* UntilCancelled(void* unused) {
  turn = 0;
  pause();
  return unused;
}

#define MEASURE(function)                        \
  do {                                           \
    ++turn;                                      \
    const double began = Now();                  \
    function();                                  \
    printf("%s %f\n", #function, Now() - began); \
  } while (0)

int main(int count, char** arguments) {
  if (count > 1) {
    FILE* file = fopen(arguments[1], "w");
    setlinebuf(file);
    for (int i = 0; i < 100; ++i) fprintf(file, "%9d\n", i);
    ShortNaps();
    puts("ready");
    fflush(stdout);
    OnCondition();
  }
  pthread_barrier_init(&barrier, NULL, 2);
  sem_init(&semaphore, 0, 0);
  pthread_mutex_lock(&guard);
  pthread_create(&helper, NULL, Help, NULL);
  while (turn == 0) usleep(1000);
  MEASURE(OnMutex);
  MEASURE(OnTable);
  MEASURE(OnCondition);
  MEASURE(OnSemaphore);
  MEASURE(OnBarrier);
  MEASURE(OnJoin);
  MEASURE(ShortNaps);
  MEASURE(LongNap);
  MEASURE(OnPoll);
  MEASURE(OnFutex);
  MEASURE(Unseen);
  if (fork() == 0) _exit(usleep(80000));
  MEASURE(OnChild);
  Uncontended();
  pthread_create(&helper, NULL, UntilCancelled, NULL);
  while (turn != 0) usleep(1000);
  usleep(200000);
  pthread_cancel(helper);
  pthread_join(helper, NULL);
}
