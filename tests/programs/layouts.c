// Each kernel uses a layout that a what-if can change. With -DREWRITTEN the change has been made.
#include <stdlib.h>

#define KERNEL __attribute__((noipa)) static
enum { N = 256, MANY = 20000, REPEATS = 4 };
static volatile double sink;

#ifdef REWRITTEN
#define OLD_OR_NEW(old, new) new
#else
#define OLD_OR_NEW(old, new) old
#endif

static double grid[N][2 * N];
static double padded[N][N + OLD_OR_NEW(0, 8)];

KERNEL void transposed(void) {
  double(*turned)[N] = (double(*)[N])grid;
  for (int j = 0; j < 2 * N; j++) {
    for (int i = 0; i < N; i++) sink = OLD_OR_NEW(grid[i][j], turned[j][i]);
  }
  (void)turned;
}

KERNEL void columns(void) {
  for (int j = 0; j < N; j++) {
    for (int i = 0; i < N; i++) sink = padded[i][j];
  }
}

struct particle {
  double position[3], mass, cold[12];
};

KERNEL void weigh(const OLD_OR_NEW(struct particle, double) * particles) {
  for (int i = 0; i < MANY; i++) sink = particles[i] OLD_OR_NEW(.mass, );
}

struct record {
  OLD_OR_NEW(long key; char text[240]; long value;, long key; long value; char text[240];)
};

KERNEL void look_up(const struct record* records) {
  for (int i = 0; i < MANY; i++) sink = (double)(records[i].key + records[i].value);
}

static double xs[OLD_OR_NEW(1, 2) * MANY] __attribute__((aligned(64)));
static double ys[MANY];

KERNEL void pair_up(void) {
  for (int i = 0; i < MANY; i += 8) sink = OLD_OR_NEW(xs[i] + ys[i], xs[2 * i] + xs[2 * i + 1]);
}

KERNEL void read_cells(double** cells) {
  for (int i = 0; i < MANY; i++) sink = cells[i][0] + cells[i][2];
}

KERNEL void read_lines(double** lines) {
  for (int i = 0; i < MANY; i += 4) sink = lines[i][0] + lines[i][7];
}

KERNEL double* new_cell(void) { return malloc(3 * sizeof(double)); }
KERNEL double* new_line(void) { return OLD_OR_NEW(malloc(64), aligned_alloc(64, 64)); }
static double* cell_pointers[MANY];
static double* line_pointers[MANY];
void* volatile other;

int main(void) {
  OLD_OR_NEW(struct particle, double)* particles = calloc(MANY, sizeof *particles);
  struct record* records = aligned_alloc(64, MANY * sizeof *records);
  double* pool = calloc(MANY, 3 * sizeof *pool);
  for (int i = 0; i < MANY; i++) {
    cell_pointers[i] = OLD_OR_NEW(new_cell(), pool + 3 * i);
    other = malloc(100);
    line_pointers[i] = new_line();
  }
  other = grid, other = padded, other = xs, other = ys, other = pool;
  for (int i = 0; i < REPEATS; i++) {
    transposed();
    columns();
    weigh(particles);
    look_up(records);
    pair_up();
    read_cells(cell_pointers);
    read_lines(line_pointers);
  }
  free(particles);
  free(records);
  return 0;
}
