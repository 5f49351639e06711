// A process to attach to. It takes commands on standard input, each with a number, and answers each
// with a line. Its argument is a number of threads that wait for `crowd`. With -DPLUGIN it is a
// library.
#include "../transparency/cases/case.h"

#ifdef PLUGIN
void in_plugin(double seconds) { burn(seconds); }
#else
#include <poll.h>
#include <sys/epoll.h>

PHASE(early)
PHASE(in_main)
PHASE(in_thread)
PHASE(in_child)
PHASE(in_crowd)

enum { kWords = 1 << 23 };

static double amount;
static sem_t go, gone;
static uint64_t table[kWords];

FRAME static void* worker(void* unused) {
  pthread_setname_np(pthread_self(), "worker");
  in_thread(amount);
  return unused;
}

FRAME static void* member(void* unused) {
  while (sem_wait(&go) == 0) {
    in_crowd(amount);
    sem_post(&gone);
  }
  return unused;
}

FRAME static void* idle(void* unused) {
  pause();
  return unused;
}

// Keeps starting threads that join the crowd.
static void* recruit(void* count) {
  for (intptr_t i = 0; i < (intptr_t)count; i++) {
    start_thread(member, NULL);
    usleep(500);
  }
  sem_post(&gone);
  return NULL;
}

FRAME static void descend(int kilobytes) {
  volatile char frame[1000];
  memset((char*)frame, 0, sizeof frame);
  kilobytes > 0 ? descend(kilobytes - 1) : burn(0.1);
  frame[0] = 0;
}

FRAME static void gather(volatile uint64_t* words) {
  static uint64_t at = 1;
  for (const double end = thread_cpu_seconds() + amount; thread_cpu_seconds() < end;) {
    for (int i = 0; i < 100000; i++) words[(at = at * 6364136223846793005U + 1) >> 41]++;
  }
}

static void gather_from(uint64_t* words) {
  memset(words, 1, sizeof table);
  gather(words);
}

// epoll_wait is cut short by any signal or stop, handled or not.
static void wait_often(void) {
  const int nothing = epoll_create1(0);
  struct epoll_event event;
  for (struct pollfd input = {STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) == 0;) {
    burn(0.001);
    CHECK(epoll_wait(nothing, &event, 1, 1) == 0);
  }
  close(nothing);
}

static void obey(const char* command, int crowd) {
  if (!strcmp(command, "early")) early(amount);
  if (!strcmp(command, "main")) in_main(amount);
  if (!strcmp(command, "thread")) join_thread(start_thread(worker, NULL));
  if (!strcmp(command, "deep")) descend((int)amount);
  if (!strcmp(command, "static")) gather_from(table);
  if (!strcmp(command, "heap")) gather_from(malloc(sizeof table));
  if (!strcmp(command, "wait")) wait_often();
  if (!strcmp(command, "recruit")) {
    start_thread(recruit, (void*)(intptr_t)amount);
    sem_wait(&gone);
  }
  if (!strcmp(command, "crowd")) {
    for (int i = 0; i < crowd; i++) sem_post(&go);
    for (int i = 0; i < crowd; i++) sem_wait(&gone);
  }
  if (!strcmp(command, "fork") || !strcmp(command, "daemon")) {
    const pid_t child = fork_flushed();
    if (child == 0) {
      in_child(amount);
      _exit(0);
    }
    if (command[0] == 'f') wait_for(child);
  }
#ifndef NO_DLOPEN
  if (!strcmp(command, "plugin")) {
    ((void (*)(double))find_symbol(open_library("./plugin.so", RTLD_NOW), "in_plugin"))(amount);
  }
#endif
  if (!strcmp(command, "exec")) execl("./next", "next", NULL);
  if (!strcmp(command, "exit")) exit((int)amount);
  if (!strcmp(command, "abort")) raise(SIGTERM);
}

static void* serve(void* crowd) {
  char command[16];
  puts("ready");
  while (scanf("%15s %lf", command, &amount) == 2) {
    if (!strcmp(command, "leave")) {
      start_thread(serve, crowd);
      pthread_exit(NULL);
    }
    if (!strcmp(command, "recruit")) crowd = (char*)crowd + (int)amount;
    obey(command, (int)(intptr_t)crowd);
    puts("done");
  }
  exit(0);
}

int main(int argc, char** argv) {
  const intptr_t crowd = argc > 1 ? atoi(argv[1]) : 0;
  setvbuf(stdin, NULL, _IONBF, 0);
  setvbuf(stdout, NULL, _IOLBF, 0);
  sem_init(&go, 0, 0);
  sem_init(&gone, 0, 0);
  for (int i = 0; i < crowd; i++) start_thread(member, NULL);
  start_thread(idle, NULL);
  serve((void*)crowd);
}
#endif
