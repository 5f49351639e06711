// Stores a known number of times to each kind of data, from each kind of caller.
#include <pthread.h>
#include <stallprof/stallprof.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <vector>

#define KEPT __attribute__((noipa))

char first_flag, second_flag;
thread_local char own_bytes[64];
char shared_bytes[1 << 16];
static std::jmp_buf landing;

KEPT static void store(void* data, int times) {
  for (int i = 0; i < times; ++i) *static_cast<volatile char*>(data) = 1;
}

KEPT static void* by_calloc() { return calloc(10, 10); }
KEPT static void* by_realloc(void* old) { return realloc(old, 1 << 20); }
KEPT static void* by_new() { return new char[24]; }
KEPT static void* by_mmap() {
  return mmap(nullptr, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
KEPT static void* by_memalign() {
  void* block = nullptr;
  return posix_memalign(&block, 256, 1000) == 0 ? block : nullptr;
}
KEPT static void* by_reuse() { return malloc(24); }

KEPT static void with_large_frame() {
  char scratch[1 << 15];
  store(scratch, 107);
}

KEPT static void jump_out() { std::longjmp(landing, 1); }
KEPT static void throw_out() { throw 1; }
KEPT static void descend(int depth) {
  if (depth > 0) descend(depth - 1);
  store(shared_bytes, 1);
}
KEPT static void on_signal(int /*number*/) { store(shared_bytes, 201); }
KEPT static void in_child() { store(shared_bytes, 202); }
KEPT static void afterwards() { store(shared_bytes, 203); }

// All of it fits in L2, but no thread finds it in an L2 of its own.
KEPT static void* in_thread(void* /*nothing*/) {
  for (int i = 1024; i < 1 << 16; i += 64) static_cast<volatile char*>(shared_bytes)[i] = 1;
  store(own_bytes, 108);
  return nullptr;
}

int main() {
  void* block = by_calloc();
  store(block, 101);
  store(by_realloc(block), 102);
  block = by_new();
  store(block, 103);
  delete[] static_cast<char*>(block);
  store(by_reuse(), 104);
  store(by_mmap(), 105);
  block = by_memalign();
  store(block, 100);
  stallprof_name_data(block, 16, "head");
  stallprof_region_begin("named");
  store(block, 109);
  stallprof_region_end("named");
  stallprof_name_data(block, 16, nullptr);
  store(block, 6);
  stallprof_pause();
  store(block, 1000);
  stallprof_resume();
  with_large_frame();
  store(&first_flag, 110);
  store(&second_flag, 111);

  if (setjmp(landing) == 0) jump_out();
  try {
    throw_out();
  } catch (int) {
    descend(1999);
  }
  std::vector<char> signal_stack(1 << 16);
  const stack_t alternate{signal_stack.data(), 0, signal_stack.size()};
  sigaltstack(&alternate, nullptr);
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  raise(SIGUSR1);
  for (int i = 0; i < 2; ++i) {
    pthread_t thread;
    pthread_create(&thread, nullptr, in_thread, nullptr);
    pthread_join(thread, nullptr);
  }
  if (fork() == 0) {
    in_child();
    execlp("true", "true", nullptr);
    _exit(1);
  }
  wait(nullptr);
  afterwards();
  return 0;
}
