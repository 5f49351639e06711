// finding: leak
// where: handle_request
#include "fault.h"

KEPT void handle_request(void) {
  char* volatile reply = malloc(2000);
  memset(reply, 1, 2000);
  churn(20000);
  if (repaired) free(reply);
}

int main(void) { FOR_SECONDS(0.8) handle_request(); }
