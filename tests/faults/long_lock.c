// finding: lock contention
// where: deposit
#include "fault.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

KEPT void* deposit(void* nothing) {
  FOR_SECONDS(0.4) {
    if (repaired) churn(500000);
    pthread_mutex_lock(&lock);
    if (!repaired) churn(500000);
    pthread_mutex_unlock(&lock);
  }
  return nothing;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, deposit, NULL);
  deposit(NULL);
  pthread_join(other, NULL);
}
