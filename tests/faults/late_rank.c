// finding: load imbalance
// where: refine
// flags: mpi
#include <mpi.h>

#include "fault.h"

KEPT void refine(double seconds) { FOR_SECONDS(seconds) churn(100000); }

int main(int count, char** arguments) {
  int rank;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < 4; ++step) {
    refine(repaired ? 0.15 : rank == 1 ? 0.25 : 0.05);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
