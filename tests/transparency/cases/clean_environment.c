// Starts copies of itself by vfork and by posix_spawn, each with an environment of its own making.
// Guards against: losing those children, or changing the environment that they see.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=in_vforked:30,in_spawned:30
#include "case.h"

#include <spawn.h>

PHASE(in_vforked)
PHASE(in_spawned)

int main(int argc, char **argv) {
  if (argc > 1) {
    for (char **entry = environ; *entry; entry++) puts(*entry);
    (strcmp(argv[1], "vforked") == 0 ? in_vforked : in_spawned)(0.2);
    return 0;
  }
  char *self = own_path("");
  pid_t child = vfork();
  if (child == 0) {
    signal(SIGURG, SIG_DFL);
    execle(self, self, "vforked", (char *)NULL, (char *[]){"ONLY=this", NULL});
    _exit(1);
  }
  CHECK(wait_for(child) == 0);
  CHECK(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "spawned", NULL},
                    (char *[]){"LD_PRELOAD=libm.so.6", "AND=this", NULL}) == 0);
  CHECK(wait_for(child) == 0);
  return 0;
}
