// Survives a failed exec, then replaces itself thirty times under one process id.
// Guards against: a sample signal killing the new image, or each image overwriting the last
// profile.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: status=3 share=30 under=first_image:15,after_failed_exec:15,middle_image:15,last_image:15
#include "case.h"

enum { LAST = 30 };

PHASE(first_image)
PHASE(after_failed_exec)
PHASE(middle_image)
PHASE(last_image)

int main(int argc, char **argv) {
  const int stage = argc > 1 ? atoi(argv[1]) : 0;
  if (stage == 0) {
    first_image(0.1);
    CHECK(execl(own_path(".absent"), "absent", (char *)NULL) == -1 && errno == ENOENT);
    after_failed_exec(0.1);
  } else if (stage == LAST / 2) {
    middle_image(0.1);
  } else if (stage == LAST) {
    last_image(0.1);
    printf("%d images\n", stage + 1);
    return 3;
  }
  char next[16];
  snprintf(next, sizeof next, "%d", stage + 1);
  execl(own_path(""), argv[0], next, (char *)NULL);
  fail("FAILED: exec\n");
}
