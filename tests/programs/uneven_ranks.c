// Rank 0 is half a second late for a barrier. It sleeps, so that the others cannot slow it down.
#include <mpi.h>
#include <unistd.h>

int main(int count, char** arguments) {
  int rank = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) usleep(500000);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
