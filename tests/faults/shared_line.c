// finding: false sharing
// where: tally
#include "fault.h"

static volatile long counters[2][repaired ? 32 : 1] __attribute__((aligned(128)));

KEPT void* tally(void* which) {
  keep_to_cpu(which != NULL);
  FOR_SECONDS(0.8) {
    for (int i = 0; i < 100000; ++i) __sync_fetch_and_add(counters[which != NULL], 1);
  }
  return NULL;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, tally, &other);
  tally(NULL);
  pthread_join(other, NULL);
}
