// Spends SECONDS of CPU time, 3:1 in two callers of one function, and a quarter as much again in a
// named thread. As an MPI rank it multiplies that by its rank plus one.
#include "../transparency/cases/case.h"

PHASE(heavy)
PHASE(light)

FRAME static void* helper(void* seconds) {
  pthread_setname_np(pthread_self(), "helper");
  burn(*(double*)seconds / 4);
  return NULL;
}

int main(int argc, char** argv) {
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  double seconds = (argc > 1 ? atof(argv[1]) : 0.8) * (rank ? atoi(rank) + 1 : 1);
  heavy(seconds * 3 / 4);
  light(seconds / 4);
  join_thread(start_thread(helper, &seconds));
  puts("done");
  return 0;
}
