// Touches a known number of fresh pages in arrays of every kind. Each function is named for its
// count.
#include <malloc.h>

#include "../transparency/cases/case.h"

enum { PAGE = 4096 };

_Alignas(PAGE) char global_300[300 * PAGE];

FRAME static void touch(volatile char* array, size_t pages) {
  for (size_t page = 0; page < pages; page++) array[page * PAGE] = 1;
}

FRAME static void* xmalloc(size_t pages) { return malloc(pages * PAGE); }

FRAME static void malloc_1000(void) { touch(malloc(1000 * PAGE), 1000); }
FRAME static void calloc_200(void) { touch(calloc(400, PAGE), 200); }
FRAME static void aligned_400(void) { touch(aligned_alloc(PAGE, 400 * PAGE), 400); }
FRAME static void realloc_500(void) { touch(realloc(NULL, 500 * PAGE), 500); }

FRAME static void posix_memalign_600(void) {
  void* block;
  CHECK(posix_memalign(&block, PAGE, 600 * PAGE) == 0);
  touch(block, 600);
}

FRAME static void mmap_700(void) {
  char* array = mmap(NULL, 700 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  touch(array, 700);
  munmap(array, 700 * PAGE);
}

FRAME static void wrapped_150_and_250(void) {
  touch(xmalloc(150), 150);
  touch(xmalloc(250), 250);
}

FRAME static void* stack_90(void* unused) {
  char array[90 * PAGE];
  touch(array, 90);
  return unused;
}

FRAME static void forked_800(void) {
  char* array = aligned_alloc(PAGE, 800 * PAGE);
  const pid_t child = fork_flushed();
  if (child == 0) touch(array, 800), _exit(0);
  CHECK(wait_for(child) == 0);
}

int main(void) {
  if (sysconf(_SC_PAGESIZE) != PAGE) return STATUS_UNSUPPORTED;
  syscall(SYS_prctl, 41 /* PR_SET_THP_DISABLE */, 1, 0, 0, 0);
  mallopt(M_MMAP_THRESHOLD, 64 * 1024);
  touch(global_300, 300);
  malloc_1000();
  calloc_200();
  aligned_400();
  realloc_500();
  posix_memalign_600();
  mmap_700();
  wrapped_150_and_250();
  join_thread(start_thread(stack_90, NULL));
  forked_800();
  return 0;
}
