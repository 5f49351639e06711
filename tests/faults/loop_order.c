// finding: strided access
// where: add_up
#include "fault.h"

enum { N = 3000 };
double field[N][N];

KEPT double add_up(void) {
  double sum = 0;
  for (int j = 0; j < N; ++j) {
    for (int i = 0; i < N; ++i) sum += repaired ? field[j][i] : field[i][j];
  }
  return sum;
}

int main(void) {
  memset(field, 1, sizeof field);
  FOR_SECONDS(0.8) sink = add_up();
}
