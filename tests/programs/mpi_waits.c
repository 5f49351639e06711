// mpi_waits DELAY [SCENE]...: on 3 ranks, one scene for each way of waiting. In each, all ranks
// work alike, and then one takes DELAY seconds more.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "planted_delay.h"

#define WORLD MPI_COMM_WORLD
#define DELAY(late) work(__func__, late)

static int rank;
static int in[3];
static int out[3];
static int exposed[3];

static void work(const char* scene, int late) {
  nap(0.005 + (rank == late ? delay_seconds : 0));
  arrive(scene, rank);
}

static void send_to(int peer, int tag) { MPI_Send(out, 1, MPI_INT, peer, tag, WORLD); }

static void receive_from(int peer, int tag) {
  MPI_Recv(in, 1, MPI_INT, peer, tag, WORLD, MPI_STATUS_IGNORE);
}

static MPI_Request post(int peer, int tag, int slot) {
  MPI_Request request;
  MPI_Irecv(&in[slot], 1, MPI_INT, peer, tag, WORLD, &request);
  return request;
}

SCENE late_sender(void) {
  if (rank == 0) crunch(delay_seconds);
  arrive(__func__, rank);
  if (rank == 0) send_to(1, 1);
  if (rank == 1) receive_from(0, 1);
}

SCENE late_receiver(void) {
  DELAY(1);
  if (rank == 0) MPI_Ssend(out, 1, MPI_INT, 1, 2, WORLD);
  if (rank == 1) receive_from(0, 2);
}

SCENE late_post_of_receive(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  DELAY(1);
  if (rank == 0) MPI_Issend(out, 1, MPI_INT, 1, 2, WORLD, &request);
  if (rank == 1) request = post(MPI_ANY_SOURCE, 2, 0);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

SCENE wrong_order(void) {
  if (rank == 0) send_to(1, 3);
  DELAY(0);
  if (rank == 0) send_to(1, 4);
  if (rank == 1) receive_from(0, 4);
  if (rank == 1) receive_from(0, 3);
}

// Rank 0 waits once, though both of its senders are late.
SCENE wait_for_two(void) {
  if (rank == 1) nap(delay_seconds / 2);
  DELAY(2);
  if (rank != 0) {
    send_to(0, 5);
    return;
  }
  MPI_Request requests[] = {post(2, 5, 0), post(1, 5, 1)};
  MPI_Status statuses[2];
  MPI_Waitall(2, requests, statuses);
}

// The first message goes to the wildcard, which is completed last; the cancelled receive takes
// none.
SCENE wildcard(void) {
  MPI_Request requests[2];
  if (rank == 1) {
    requests[0] = post(0, 6, 0);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    requests[0] = post(MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    requests[1] = post(0, 6, 1);
  }
  MPI_Barrier(WORLD);
  if (rank == 0) send_to(1, 6);
  DELAY(0);
  if (rank == 0) send_to(1, 6);
  if (rank == 1) MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
  if (rank == 1) MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

SCENE persistent(void) {
  MPI_Request request;
  if (rank == 1) return;
  if (rank == 2) MPI_Send_init(out, 1, MPI_INT, 0, 7, WORLD, &request);
  if (rank == 0) MPI_Recv_init(in, 1, MPI_INT, 2, 7, WORLD, &request);
  for (int round = 0; round < 2; ++round) {
    if (round == 1) DELAY(2);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);
}

SCENE polling(void) {
  DELAY(0);
  if (rank == 0) send_to(1, 8);
  MPI_Request request = rank == 1 ? post(0, 8, 0) : MPI_REQUEST_NULL;
  for (int done = 0, polls = 1; !done; ++polls) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (polls % 5000 == 0) crunch(1e-5);  // As long as an interrupt takes.
  }
}

SCENE probe(void) {
  DELAY(2);
  if (rank == 2) send_to(1, 9);
  if (rank == 1) MPI_Probe(MPI_ANY_SOURCE, 9, WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) receive_from(2, 9);
}

// Rank 2 waits for rank 1, which waits for rank 0.
SCENE chain(void) {
  DELAY(0);
  if (rank > 0) receive_from(rank - 1, 10);
  if (rank < 2) send_to(rank + 1, 10);
}

static void* second_thread(void* unused) {
  DELAY(0);
  if (rank == 0) send_to(1, 11);
  if (rank == 1) receive_from(0, 11);
  return unused;
}

SCENE threads(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, second_thread, NULL);
  if (rank == 0) send_to(1, 12);
  if (rank == 1) receive_from(0, 12);
  pthread_join(thread, NULL);
}

SCENE barrier(void) {
  DELAY(2);
  MPI_Barrier(WORLD);
}

// World ranks 2 and 0 are ranks 0 and 1 of their communicator.
SCENE split_allreduce(void) {
  MPI_Comm half;
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  DELAY(2);
  MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, half);
  MPI_Comm_free(&half);
}

SCENE non_blocking_allreduce(void) {
  MPI_Request request;
  DELAY(1);
  MPI_Iallreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

SCENE broadcast(void) {
  DELAY(1);
  MPI_Bcast(in, 1, MPI_INT, 1, WORLD);
}

SCENE reduce(void) {
  DELAY(2);
  MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 0, WORLD);
}

static MPI_Win window;

SCENE window_create(void) {
  int* memory;
  DELAY(1);
  MPI_Win_allocate(sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &memory, &window);
}

SCENE window_fence(void) {
  MPI_Win_fence(0, window);
  MPI_Put(out, 1, MPI_INT, (rank + 1) % 3, 0, 1, MPI_INT, window);
  DELAY(0);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
}

// Rank 0 puts, and rank 1 is its target.
static void epoch(const char* scene, int late) {
  MPI_Group all;
  MPI_Group other;
  const int peer = 1 - rank % 2;
  MPI_Comm_group(WORLD, &all);
  MPI_Group_incl(all, 1, &peer, &other);
  if (rank == 1) {
    work(scene, late);
    MPI_Win_post(other, 0, window);
    MPI_Win_wait(window);
  } else if (rank == 0) {
    work(scene, late);
    MPI_Win_start(other, 0, window);
    MPI_Put(out, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    MPI_Win_complete(window);
  }
  MPI_Group_free(&other);
  MPI_Group_free(&all);
}

SCENE window_post(void) { epoch(__func__, 1); }
SCENE window_wait(void) { epoch(__func__, 0); }

// Rank 0 holds the lock of rank 2's window, and then rank 1 asks for it.
SCENE window_lock(void) {
  for (int turn = 0; turn < 2; ++turn) {
    if (rank == turn) {
      if (rank == 1) work(__func__, -1);
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
      MPI_Put(out, 1, MPI_INT, 2, 0, 1, MPI_INT, window);
      MPI_Win_flush(2, window);
    }
    if (turn == 0) MPI_Barrier(WORLD);
  }
  if (rank == 0) DELAY(0);
  if (rank < 2) MPI_Win_unlock(2, window);
}

SCENE window_free(void) {
  DELAY(2);
  MPI_Win_free(&window);
}

// These run only if they are named.
static int rounds(void) {
  const char* text = getenv("ROUNDS");
  return text == NULL ? 1 : atoi(text);
}

SCENE ping_pong(void) {
  for (int round = rounds(); round > 0 && rank < 2; --round) {
    if (rank == 0) send_to(1, 0);
    receive_from(1 - rank, 0);
    if (rank == 1) send_to(0, 0);
  }
}

// Many events, in a time that does not depend on when the other ranks get a core.
SCENE soliloquy(void) {
  for (int round = rounds(); round > 0; --round) {
    MPI_Request request = post(MPI_ANY_SOURCE, round % 30000, 0);
    send_to(rank, round % 30000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_SELF);
  }
}

SCENE crash(void) {
  if (rank == 2) raise(SIGKILL);
  MPI_Barrier(WORLD);
}

#define NAMED(scene) \
  { #scene, scene }
static const struct {
  const char* name;
  void (*play)(void);
} scenes[] = {NAMED(ping_pong),
              NAMED(soliloquy),
              NAMED(crash),
              NAMED(late_sender),
              NAMED(late_receiver),
              NAMED(late_post_of_receive),
              NAMED(wrong_order),
              NAMED(wait_for_two),
              NAMED(wildcard),
              NAMED(persistent),
              NAMED(polling),
              NAMED(probe),
              NAMED(chain),
              NAMED(threads),
              NAMED(barrier),
              NAMED(split_allreduce),
              NAMED(non_blocking_allreduce),
              NAMED(broadcast),
              NAMED(reduce),
              NAMED(window_create),
              NAMED(window_fence),
              NAMED(window_post),
              NAMED(window_wait),
              NAMED(window_lock),
              NAMED(window_free)};
static const int first_usual_scene = 3;
static const int scene_count = sizeof scenes / sizeof scenes[0];

SCENE between_scenes(void) {
  fflush(stdout);
  MPI_Barrier(WORLD);
}

int main(int argc, char** argv) {
  static char buffer[4096];
  int level;
  int ranks;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  MPI_Comm grid;
  MPI_Cart_create(WORLD, 2, (int[]){1, ranks}, (int[]){0, 0}, 0, &grid);
  delay_seconds = atof(argv[1]);
  for (int i = argc == 2 ? first_usual_scene : 2; i < (argc == 2 ? scene_count : argc); ++i) {
    int scene = argc == 2 ? i : 0;
    while (argc != 2 && strcmp(scenes[scene].name, argv[i]) != 0) ++scene;
    between_scenes();
    scenes[scene].play();
  }
  between_scenes();
  MPI_Finalize();
  return 0;
}
