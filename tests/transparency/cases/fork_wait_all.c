// Forks four children and reaps until none is left.
// Guards against: an extra child the program can see, unsampled children, parent samples counted
// twice.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=in_child:55,before_fork:20
#include "case.h"

PHASE(before_fork)
PHASE(in_child)

int main(void) {
  CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
  before_fork(0.2);
  for (int i = 1; i <= 4; i++) {
    if (fork_flushed() == 0) {
      in_child(0.1);
      return i;
    }
  }
  int status, children = 0, sum = 0;
  while (wait(&status) > 0) {
    CHECK(WIFEXITED(status));
    children++;
    sum += WEXITSTATUS(status);
  }
  CHECK(errno == ECHILD);
  printf("%d children, codes sum to %d\n", children, sum);
  return 0;
}
