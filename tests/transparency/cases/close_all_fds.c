// Closes every descriptor above 2, then fills the freed numbers with a file of its own.
// Guards against: losing the event or the output, and using a number that now belongs to the
// program.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=before_close:20,after_close:20,worker:20
#include "case.h"

#include <sys/resource.h>
#include <sys/stat.h>

PHASE(before_close)
PHASE(after_close)

FRAME static void *worker(void *unused) {
  burn(0.15);
  return unused;
}

int main(void) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  const int last = (limit.rlim_cur < 1024 ? (int)limit.rlim_cur : 1024) - 64;

  before_close(0.15);
  for (int fd = 3; fd <= last; fd++) close(fd);
  syscall(SYS_close_range, 3, ~0U, 0);

  const int file = memfd_create("own", 0);
  CHECK(file == 3);
  CHECK(write(file, "mine", 4) == 4);
  CHECK(lseek(file, 0, SEEK_SET) == 0);
  for (int fd = 4; fd <= last; fd++) CHECK(dup2(file, fd) == fd);

  after_close(0.15);
  join_thread(start_thread(worker, NULL));

  for (int fd = 3; fd <= last; fd++) {
    struct stat status;
    CHECK(fstat(fd, &status) == 0 && status.st_size == 4);
    CHECK(lseek(fd, 0, SEEK_CUR) == 0);
  }
  puts("file untouched");
  return 0;
}
