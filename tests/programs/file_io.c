// Moves bytes through each kind of call, and through descriptors that change their file.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

static char block[100000];
static volatile size_t unknown_size = 700;  // So that a fortified build checks it at run time.

static int Create(const char* path) { return open(path, O_RDWR | O_CREAT | O_TRUNC, 0600); }
static void Put(int descriptor, size_t bytes) { CHECK(write(descriptor, block, bytes) > 0); }

__attribute__((noinline)) static void UsePosix(void) {
  const struct iovec parts[] = {{block, 300}, {block, 45}};
  const int file = Create("posix.dat");
  for (int i = 0; i < 10; ++i) Put(file, 5000);
  CHECK(pwrite(file, block, 77, 10) > 0 && writev(file, parts, 2) > 0);
  CHECK(pwritev(file, parts, 2, 0) > 0 && pwritev2(file, parts, 1, 0, 0) > 0 && fsync(file) == 0);
  CHECK(pread(file, block, unknown_size, 0) > 0 && preadv(file, parts, 2, 5) > 0);
  lseek(file, 0, SEEK_SET);
  CHECK(readv(file, parts, 2) > 0);
  while (read(file, block, unknown_size) > 0) continue;
  const int copy = Create("copy.dat");
  off_t from = 0;
  CHECK(sendfile(copy, file, &from, 1234) > 0);
  CHECK(copy_file_range(file, &from, copy, NULL, 4321, 0) > 0);
  close(copy);
  close(file);
  CHECK(write(file, block, 1) < 0 && open("missing.dat", O_RDONLY) < 0);
}

__attribute__((noinline)) static void UseStdio(void) {
  FILE* file = fopen("stdio.dat", "w");
  for (int i = 0; i < 20000; ++i) fprintf(file, "%d %f\n", i, i / 3.0);
  for (int i = 0; i < 20000; ++i) putc_unlocked('x', file);
  fwrite(block, 1, sizeof block, file);
  file = freopen("stdio.dat", "r", file);
  int number = 0;
  for (int i = 0; i < 1000; ++i) CHECK(fscanf(file, "%d %*f", &number) == 1);
  fseek(file, 30000, SEEK_SET);
  for (int i = 0; i < 1000; ++i) CHECK(fgets(block, 100, file) != NULL);
  CHECK(fread(block, 1, 50000, file) == 50000 && getc(file) != EOF);
  fclose(file);

  file = fopen("wide.dat", "w");
  for (int i = 0; i < 3000; ++i) fwprintf(file, L"%d\n", i);
  fclose(file);
  fputs("written at exit", fopen("unclosed.dat", "w"));
  while (getchar() != EOF) putchar('y');
  fflush(stdout);
}

// Each mkstemp gets, past every hook, the number that was just given up.
static void UseTemporary(void) {
  char name[] = "temporary-XXXXXX.dat";
  const int file = mkstemps(name, 4);
  Put(file, 11);
  CHECK(syscall(SYS_close, file) == 0);
}

__attribute__((noinline)) static void ReuseDescriptors(void) {
  const int first = Create("first.dat");
  const int second = Create("second.dat");
  const int twin = dup(first);
  Put(twin, 100);
  dup2(second, twin);
  Put(twin, 20);
  Put(fcntl(first, F_DUPFD, 100), 3);
  close(first);
  UseTemporary();
  UseTemporary();
  closedir(fdopendir(open(".", O_RDONLY)));
  UseTemporary();
  fclose(fopen("second.dat", "rm"));
  UseTemporary();
  closefrom(Create("third.dat"));
  UseTemporary();

  char deep[600] = {0};
  CHECK(mkdir(memset(deep, 'd', 250), 0700) == 0 || access(deep, F_OK) == 0);
  Put(Create(strcat(deep, "/long.dat")), 9);
  const int removed = Create("removed.dat");
  unlink("removed.dat");
  Put(dup(removed), 8);
}

static void* WriteShared(void* descriptor) {
  for (int i = 0; i < 500; ++i) Put(*(int*)descriptor, 10);
  return NULL;
}

__attribute__((noinline)) static void Share(void) {
  int shared = Create("shared.dat");
  pthread_t threads[3];
  for (int i = 0; i < 3; ++i) pthread_create(&threads[i], NULL, WriteShared, &shared);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
  if (fork() == 0) {
    Put(shared, 1000);
    _exit(0);
  }
  wait(NULL);
  if (vfork() == 0) {
    dup2(Create("vfork.dat"), shared);
    Put(shared, 7);
    _exit(0);
  }
  wait(NULL);
  Put(shared, 50);
}

int main(void) {
  UsePosix();
  UseStdio();
  ReuseDescriptors();
  Share();
}
