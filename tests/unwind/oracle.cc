// Preloaded into a real program, interrupts it on a timer and walks each stack twice: with our
// walker and with libunwind. At exit it appends "STACKS EQUAL COMPLETE FRAMES" to $ORACLE_OUTPUT.
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "tests/unwind/own_process.h"

#define STALLPROF_TEXT(name) #name
#define STALLPROF_FIND(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(library, STALLPROF_TEXT(name)))

namespace stallprof::unwind {
namespace {

decltype(&unw_init_local2) init_local;
FILE* output;  // Opened at the start, since xz puts itself in a sandbox.
decltype(&unw_step) step;
decltype(&unw_get_reg) get_register;

std::atomic_flag busy;
RuleCache cache;
WalkWorkspace workspace;
FrameList frames;
long stacks = 0;
long equal = 0;
long complete = 0;
long frame_count = 0;

// libunwind gives return addresses, and we the byte before, except at an interruption.
bool LibunwindAgrees(void* context) {
  unw_cursor_t cursor;
  init_local(&cursor, static_cast<unw_context_t*>(context), UNW_INIT_SIGNAL_FRAME);
  std::size_t depth = 0;
  do {
    unw_word_t pc = 0;
    get_register(&cursor, UNW_REG_IP, &pc);
    if (depth == frames.count || pc - frames.pcs[depth++] > 1) return false;
  } while (step(&cursor) > 0);
  return depth == frames.count;
}

void Compare(int /*number*/, siginfo_t* /*info*/, void* context) {
  if (busy.test_and_set()) return;
  TrustingMemory memory;
  LoadedModules modules;
  LoadSignalContext(*static_cast<ucontext_t*>(context), workspace.start);
  complete += Walker(memory, modules, frames, cache, workspace).Walk() ? 1 : 0;
  equal += LibunwindAgrees(context) ? 1 : 0;
  frame_count += static_cast<long>(frames.count);
  ++stacks;
  busy.clear();
}

// libunwind is kept local, since it would take over the program's C++ exceptions.
[[gnu::constructor]] void Start() {
  void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  const char* path = std::getenv("ORACLE_OUTPUT");
  output = path == nullptr ? nullptr : std::fopen(path, "ae");
  if (library == nullptr || output == nullptr) std::abort();
  init_local = STALLPROF_FIND(unw_init_local2);
  step = STALLPROF_FIND(unw_step);
  get_register = STALLPROF_FIND(unw_get_reg);
  struct sigaction action {};
  action.sa_sigaction = Compare;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGURG, &action, nullptr);
  sigevent event{.sigev_signo = SIGURG, .sigev_notify = SIGEV_SIGNAL};
  timer_t timer = nullptr;
  const itimerspec every_tick{{0, 1'000'000}, {0, 1'000'000}};
  timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer);
  timer_settime(timer, 0, &every_tick, nullptr);
}

[[gnu::destructor]] void Finish() {
  busy.test_and_set();
  std::fprintf(output, "%ld %ld %ld %ld\n", stacks, equal, complete, frame_count);
  std::fclose(output);
}

}  // namespace
}  // namespace stallprof::unwind
