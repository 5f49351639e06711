// finding: small messages
// where: exchange
// flags: mpi
#include <mpi.h>

#include "fault.h"

enum { N = 4000, PIECE = repaired ? N : 1 };
static double mine[N], theirs[N];

KEPT void exchange(int other) {
  for (int i = 0; i < N; i += PIECE) {
    MPI_Sendrecv(mine + i, PIECE, MPI_DOUBLE, other, 0, theirs + i, PIECE, MPI_DOUBLE, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

int main(int count, char** arguments) {
  int rank;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < 200; ++step) {
    churn(500000);
    exchange(1 - rank);
  }
  MPI_Finalize();
}
