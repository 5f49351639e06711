// finding: polling
// where: look_for_news
// flags: mpi
#include <mpi.h>

#include "fault.h"

enum { POLLS = repaired ? 1 : 10000 };

KEPT void look_for_news(void) {
  for (int i = 0; i < POLLS; ++i) {
    int has_come;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
  }
}

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  for (int step = 0; step < 400; ++step) {
    churn(250000);
    look_for_news();
  }
  MPI_Finalize();
}
