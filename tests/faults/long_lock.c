// finding: lock contention
// where: deposit
#include "fault.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

KEPT void* deposit(void* which) {
  keep_to_cpu(which != NULL);
  FOR_SECONDS(0.4) {
    if (repaired) churn(500000);
    pthread_mutex_lock(&lock);
    if (!repaired) churn(500000);
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, deposit, &other);
  deposit(NULL);
  pthread_join(other, NULL);
}
