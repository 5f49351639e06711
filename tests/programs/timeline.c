// Three phases, each a region that ends with a value: it computes, fills 64 MB, and writes a file.
#include <fcntl.h>
#include <stallprof/stallprof.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "planted_delay.h"

enum { kBytes = 64 << 20 };

int main(void) {
  stallprof_region_begin("compute");
  crunch(0.3);
  stallprof_region_end("compute");
  stallprof_value("phase", 1);

  stallprof_region_begin("fill");
  char* block = malloc(kBytes);
  memset(block, 1, kBytes);
  nap(0.3);
  stallprof_region_end("fill");
  stallprof_value("phase", 2);

  stallprof_region_begin("save");
  const int file = open("saved.dat", O_WRONLY | O_CREAT, 0600);
  const ssize_t written = write(file, block, 1234);
  close(file);
  stallprof_region_end("save");
  stallprof_value("phase", 3);
  free(block);
  return written != 1234;
}
