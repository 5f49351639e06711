// Detaches by setsid and two forks, changes directory, drops its standard streams and reports by
// pipe. Guards against: a relative output path, losing an orphaned process, or holding its pipe
// open.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=serve:60
#include "case.h"

#include <sys/stat.h>

PHASE(serve)

static void become_daemon(void) {
  CHECK(setsid() > 0);
  if (fork_flushed() > 0) _exit(0);
  alarm(20);  // It has left the process group, so nothing else would end it if it hung.
  umask(077);
  CHECK(chdir("/") == 0);
  for (int fd = 0; fd < 3; fd++) close(fd);
  for (int fd = 0; fd < 3; fd++) CHECK(open("/dev/null", O_RDWR) == fd);
}

int main(void) {
  int report[2];
  CHECK(pipe(report) == 0);
  burn(0.05);
  const pid_t child = fork_flushed();
  if (child == 0) {
    close(report[0]);
    become_daemon();
    serve(0.35);
    CHECK(write(report[1], "served", 6) == 6);
    return 0;
  }
  close(report[1]);
  CHECK(wait_for(child) == 0);
  char message[16] = {0};
  CHECK(read(report[0], message, sizeof message - 1) == 6);
  CHECK(read(report[0], message, 1) == 0);
  puts(message);
  return 0;
}
