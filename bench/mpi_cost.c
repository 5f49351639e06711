// Times MPI calls through the wrappers and past them, in turns, and prints medians in ns as JSON.
// On one rank it times calls that need no partner; on two, a ping-pong of no bytes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kRounds = 201, kRepeats = 1000 };

struct Calls {
  __typeof__(MPI_Allreduce)* allreduce;
  __typeof__(MPI_Irecv)* irecv;
  __typeof__(MPI_Recv)* recv;
  __typeof__(MPI_Send)* send;
  __typeof__(MPI_Sendrecv)* sendrecv;
  __typeof__(MPI_Wait)* wait;
};

static const struct Calls wrapped = {MPI_Allreduce, MPI_Irecv,    MPI_Recv,
                                     MPI_Send,      MPI_Sendrecv, MPI_Wait};
static struct Calls bare;
static int rank;
static double in;
static double out;

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

static void two_clocks(const struct Calls* mpi) {
  (void)mpi;
  in = now_ns();
  out = now_ns();
}

static void allreduce(const struct Calls* mpi) {
  mpi->allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void sendrecv(const struct Calls* mpi) {
  mpi->sendrecv(&out, 1, MPI_DOUBLE, 0, 0, &in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD,
                MPI_STATUS_IGNORE);
}

static void irecv_send_wait(const struct Calls* mpi) {
  MPI_Request request;
  mpi->irecv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
  mpi->send(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
  mpi->wait(&request, MPI_STATUS_IGNORE);
}

static void ping_pong(const struct Calls* mpi) {
  if (rank == 0) mpi->send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  mpi->recv(NULL, 0, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) mpi->send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void measure(const char* name, void (*body)(const struct Calls*), int calls) {
  double ns[2][kRounds];
  for (int turn = 0; turn < 2 * kRounds; ++turn) {
    const double began_ns = now_ns();
    for (int i = 0; i < kRepeats; ++i) body(turn % 2 ? &wrapped : &bare);
    ns[turn % 2][turn / 2] = (now_ns() - began_ns) / kRepeats / calls;
  }
  for (int i = 0; i < 2; ++i) qsort(ns[i], kRounds, sizeof(double), compare);
  if (rank != 0) return;
  printf("{\"name\": \"%s\", \"bare\": %f, \"wrapped\": %f}\n", name, ns[0][kRounds / 2],
         ns[1][kRounds / 2]);
}

int main(int argc, char** argv) {
  int ranks = 0;
  Dl_info library;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &library);  // That one has no wrapper.
  void* own = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  bare = (struct Calls){dlsym(own, "MPI_Allreduce"), dlsym(own, "MPI_Irecv"),
                        dlsym(own, "MPI_Recv"),      dlsym(own, "MPI_Send"),
                        dlsym(own, "MPI_Sendrecv"),  dlsym(own, "MPI_Wait")};
  if (ranks == 1) {
    measure("two clocks", two_clocks, 1);
    measure("MPI_Allreduce", allreduce, 1);
    measure("MPI_Sendrecv", sendrecv, 1);
    measure("MPI_Irecv, MPI_Send, MPI_Wait", irecv_send_wait, 3);
  } else {
    measure("ping-pong", ping_pong, 2);
  }
  return MPI_Finalize();
}
