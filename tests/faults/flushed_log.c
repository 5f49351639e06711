// finding: small writes
// where: log_step
#include "fault.h"

KEPT void log_step(FILE* log, long step) {
  fwrite(&step, sizeof step, 1, log);
  if (!repaired) fflush(log);
}

int main(void) {
  FILE* log = fopen("steps.log", "w");
  FOR_SECONDS(0.6) {
    for (long step = 0; step < 1000; ++step) {
      churn(100);
      log_step(log, step);
    }
  }
}
