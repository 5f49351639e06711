// Calls `rare` 1,000 times in each of a thread, a child and itself, and libc's getsid 77 times.
// With an argument, it then calls `often` for a second.
#include <sys/wait.h>

#include "../faults/fault.h"

__attribute__((noipa)) void rare(void) { churn(10); }
__attribute__((noipa)) void often(void) { churn(10); }
__attribute__((noipa)) void never(void) { churn(11); }

static void* call_rare(void* nothing) {
  for (int i = 0; i < 1000; ++i) rare();
  return nothing;
}

int main(int count, char** arguments) {
  pthread_t thread;
  pthread_create(&thread, NULL, call_rare, NULL);
  pthread_join(thread, NULL);
  if (fork() == 0) _exit(call_rare(NULL) != NULL);
  wait(NULL);
  for (int i = 0; i < 77; ++i) sink = getsid(0);
  long calls = 0;
  FOR_SECONDS(count > 1 ? 1 : 0) {
    for (int i = 0; i < 1000; ++i, ++calls) often();
  }
  call_rare(NULL);
  printf("%ld\n", calls);
  return 3;
}
