// finding: hot field in a large struct
// where: total_charge
#include "fault.h"

enum { N = 1 << 19 };
struct atom {
  double charge;
#ifndef REPAIRED
  double history[31];
#endif
};

KEPT double total_charge(const struct atom* atoms) {
  double sum = 0;
  for (int i = 0; i < N; ++i) sum += atoms[i].charge;
  return sum;
}

int main(void) {
  struct atom* atoms = malloc(N * sizeof *atoms);
  memset(atoms, 1, N * sizeof *atoms);
  FOR_SECONDS(0.8) {
    atoms[0].charge = sink;
    sink = total_charge(atoms);
  }
}
