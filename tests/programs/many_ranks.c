// The one real process behind synthetic ranks: a large array of structs, and small blocks.
#include <stdlib.h>
#include <time.h>

enum { kCells = 1 << 20, kKept = 1024 };

struct cell {
  long visits;
  long rest[7];
};

__attribute__((noinline)) static struct cell* make_cells(void) {
  return calloc(kCells, sizeof(struct cell));
}

__attribute__((noinline)) static void visit(struct cell* cells) {
  for (unsigned i = 0; i < kCells; ++i) ++cells[i * 40503U % kCells].visits;
}

__attribute__((noinline)) static void churn(void** kept) {
  for (unsigned i = 0; i < 64 * kKept; ++i) {
    free(kept[i % kKept]);
    kept[i % kKept] = malloc(16 + i % 200);
  }
}

int main(void) {
  static void* kept[kKept];
  struct cell* cells = make_cells();
  while (cells != NULL && clock() < CLOCKS_PER_SEC / 2) {
    visit(cells);
    churn(kept);
  }
  return cells == NULL || cells[0].visits == 0;
}
