// MPI calls whose counts and bytes follow from the number of ranks, which is even. Each function
// holds one case. It fails if a call's result or status is not what MPI promises.
#include <mpi.h>
#include <stdlib.h>

#define CASE __attribute__((noinline)) static void
#define CHECK(condition) (void)((condition) || MPI_Abort(MPI_COMM_WORLD, 3))

enum { kMostRanks = 16, kMany = 40 };

static int rank, size, next, previous;
static double out[4096], in[4096];

CASE ring(void) {
  for (int i = 0; i < 5; ++i) {
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(in, 4096, MPI_DOUBLE, previous, 7, MPI_COMM_WORLD, &request);
    MPI_Send(out, 100, MPI_DOUBLE, next, 7, MPI_COMM_WORLD);
    MPI_Wait(&request, &status);
    CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == 7 && request == MPI_REQUEST_NULL);
  }
}

// 3 blocks of 2 doubles, 5 apart: 48 bytes in an extent of 96.
CASE derived_type(void) {
  MPI_Datatype type;
  MPI_Request request;
  MPI_Type_vector(3, 2, 5, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  MPI_Isend(out, 4, type, next, 0, MPI_COMM_WORLD, &request);
  MPI_Type_free(&type);
  MPI_Recv(in, 100, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE open_chain(void) {
  MPI_Sendrecv(out, 3, MPI_INT, next == 0 ? MPI_PROC_NULL : next, 0, in, 50, MPI_INT,
               rank == 0 ? MPI_PROC_NULL : previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
}

CASE wildcards(void) {
  if (rank != 0) MPI_Send(out, rank, MPI_INT, 0, rank, MPI_COMM_WORLD);
  for (int i = 1; rank == 0 && i < size; ++i) {
    MPI_Recv(in, 99, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

// The even and the odd ranks, each in reverse: a rank sends to the one two below it.
CASE split(void) {
  MPI_Comm half;
  MPI_Request requests[2];
  int place = 0;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  MPI_Comm_rank(half, &place);
  MPI_Irecv(in, 50, MPI_CHAR, MPI_ANY_SOURCE, 0, half, &requests[0]);
  MPI_Isend(out, 11, MPI_CHAR, (place + 1) % (size / 2), 0, half, &requests[1]);
  MPI_Allreduce(out, in + 100, 2, MPI_DOUBLE, MPI_SUM, half);
  MPI_Comm_free(&half);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

CASE persistent(void) {
  MPI_Request requests[2];
  MPI_Recv_init(in, 64, MPI_INT, next, 1, MPI_COMM_WORLD, &requests[0]);
  MPI_Send_init(out, 6, MPI_INT, previous, 1, MPI_COMM_WORLD, &requests[1]);
  for (int i = 0; i < 3; ++i) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);
}

CASE many_requests(void) {
  MPI_Request requests[kMany];
  int indices[kMany];
  int done = 0;
  int found = 0;
  for (int i = 0; i < kMany; ++i) {
    MPI_Irecv(in + i, 1, MPI_DOUBLE, previous, 100 + i, MPI_COMM_WORLD, &requests[i]);
  }
  for (int i = 0; i < kMany; ++i) MPI_Send(out, 1, MPI_DOUBLE, next, 100 + i, MPI_COMM_WORLD);
  MPI_Waitany(kMany, requests, indices, MPI_STATUS_IGNORE);
  while (!found) MPI_Testany(kMany, requests, indices, &found, MPI_STATUS_IGNORE);
  while (done != MPI_UNDEFINED) MPI_Waitsome(kMany, requests, &done, indices, MPI_STATUSES_IGNORE);
}

CASE matched(void) {
  MPI_Request request;
  MPI_Message message;
  MPI_Isend(out, 13, MPI_CHAR, next, 2, MPI_COMM_WORLD, &request);
  MPI_Mprobe(previous, 2, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 99, MPI_CHAR, &message, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE cancelled(void) {
  MPI_Request request;
  MPI_Irecv(in, 9, MPI_INT, previous, 999, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE refused(void) {
  MPI_Comm copy;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
  CHECK(MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 0, copy) != MPI_SUCCESS);
  MPI_Comm_free(&copy);
}

CASE collectives(void) {
  int counts[kMostRanks];
  int places[kMostRanks];
  MPI_Request request;
  for (int i = 0; i < size; ++i) {
    counts[i] = i + 1;
    places[i] = i * kMostRanks;
  }
  MPI_Bcast(in, 10, MPI_INT, 1, MPI_COMM_WORLD);
  MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, MPI_COMM_WORLD);
  MPI_Scatterv(out, counts, places, MPI_INT, in, rank + 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Ireduce(out, in, 7, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// What MPI ignores is given as nonsense.
CASE in_place(void) {
  int counts[kMostRanks];
  int places[kMostRanks];
  for (int i = 0; i < size; ++i) {
    counts[i] = i + 1;
    places[i] = i * kMostRanks;
  }
  MPI_Allreduce(MPI_IN_PLACE, in, 5, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  MPI_Allgather(MPI_IN_PLACE, 77, MPI_DATATYPE_NULL, in, 3, MPI_INT, MPI_COMM_WORLD);
  MPI_Allgatherv(MPI_IN_PLACE, 77, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, MPI_COMM_WORLD);
  MPI_Gather(rank == 0 ? MPI_IN_PLACE : out, rank == 0 ? 77 : 2,
             rank == 0 ? MPI_DATATYPE_NULL : MPI_INT, in, rank == 0 ? 2 : 77,
             rank == 0 ? MPI_INT : MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
}

CASE moving_root(void) {
  for (int root = 0; root < size; ++root) MPI_Bcast(in, 1, MPI_INT, root, MPI_COMM_WORLD);
}

// Each even rank sends to the odd one above it, and rank 0 broadcasts to the odd ones.
CASE between_groups(void) {
  MPI_Comm half;
  MPI_Comm both;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 5, &both);
  if (rank % 2 == 0) MPI_Ssend(out, 17, MPI_CHAR, rank / 2, 0, both);
  if (rank % 2 == 1) MPI_Recv(in, 17, MPI_CHAR, rank / 2, 0, both, MPI_STATUS_IGNORE);
  MPI_Bcast(in, 4, MPI_INT, rank % 2 == 1 ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL, both);
  MPI_Comm_free(&both);
  MPI_Comm_free(&half);
}

CASE neighbors(void) {
  const int periodic = 1;
  MPI_Comm circle;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &circle);
  MPI_Neighbor_alltoall(out, 3, MPI_INT, in, 3, MPI_INT, circle);
  MPI_Comm_free(&circle);
}

CASE one_sided(void) {
  MPI_Win window;
  double* memory = NULL;
  MPI_Win_allocate(800, 8, MPI_INFO_NULL, MPI_COMM_WORLD, (void*)&memory, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 4, MPI_DOUBLE, next, 0, 4, MPI_DOUBLE, window);
  MPI_Get(in, 6, MPI_DOUBLE, next, 10, 6, MPI_DOUBLE, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

// The read asks for more than there is.
CASE file(void) {
  MPI_File shared;
  MPI_File_open(MPI_COMM_WORLD, "shared.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                &shared);
  MPI_File_write_at_all(shared, 80L * rank, out, 10, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_sync(shared);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_read_at(shared, 80L * size - 16, in, 10, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_close(&shared);
}

CASE since_mpi_4(void) {
#if MPI_VERSION >= 4
  MPI_Request request;
  MPI_Allreduce_c(out, in, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  MPI_Bcast_init(in, 5, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  for (int i = 0; i < 2; ++i) {
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);
#endif
}

// With itself, so that the matrix between ranks stays as it is in older MPIs.
CASE messages_since_mpi_4(void) {
#if MPI_VERSION >= 4
  MPI_Request requests[2];
  MPI_Isendrecv(out, 7, MPI_INT, rank, 0, in, 7, MPI_INT, rank, 0, MPI_COMM_WORLD, requests);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  MPI_Psend_init(out, 4, 3, MPI_INT, rank, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
  MPI_Precv_init(in, 4, 3, MPI_INT, rank, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  MPI_Startall(2, requests);
  MPI_Pready_range(0, 3, requests[0]);
  for (int i = 0; i < 2; ++i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
  for (int i = 0; i < 2; ++i) MPI_Request_free(&requests[i]);
#endif
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
  ring();
  derived_type();
  open_chain();
  MPI_Barrier(MPI_COMM_WORLD);
  wildcards();
  split();
  in_place();
  persistent();
  many_requests();
  matched();
  cancelled();
  refused();
  collectives();
  moving_root();
  between_groups();
  neighbors();
  one_sided();
  file();
  since_mpi_4();
  messages_since_mpi_4();
  return MPI_Finalize();
}
