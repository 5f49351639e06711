// Plays the kernel under synthetic_pmu.c: writes made-up PEBS, IBS or SPE records into the
// sampler's own buffers, in the layouts of perf_event_open(2) and of Arm's manual.
//
//   300 loads of make_matrix's block in gather, from RAM in 200 cycles; every third misses the TLB
//   600 loads of `table` in look_up, from L2 in 15 cycles
//
// It also gives the group that cycles lead 900 samples, of 1,000,000 cycles in 1 ms each.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "synthetic_pmu.h"

#define NOINLINE __attribute__((noinline, noclone))

enum { kIbsType = 11, kSpeType = 9 };

// From a Skylake-SP: an L2 hit. The other two follow the kernel's table for local RAM.
static const uint64_t kFromL2 = 0x10468100442, kFromRam = 0x11a68101042;
static const uint64_t kFromRamPastTlb = 0x11a50101042, kNoMemory = 0x1e05080021;

struct buffer {
  struct perf_event_mmap_page* page;
  const struct synthetic_event* event;
  size_t data_bytes;
};

static struct buffer loads, cycles;
static uint8_t* aux;
char table[1 << 16];

static uint64_t now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void find_buffers(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
    unsigned long start, end, offset;
    if (!strstr(line, "synthetic-pmu") ||
        sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) != 3)
      continue;
    const struct buffer found = {(void*)start, (void*)(start + SYNTHETIC_EVENT_OFFSET),
                                 end - start - getpagesize()};
    const struct perf_event_attr* attributes = &found.event->attributes;
    if (offset != 0) {
      aux = (uint8_t*)start;
    } else if (attributes->sample_period != 0 && attributes->type != PERF_TYPE_SOFTWARE) {
      *(attributes->type == PERF_TYPE_HARDWARE ? &cycles : &loads) = found;
    }
  }
  fclose(maps);
}

// An event that sends no signal is emptied at the next timer sample.
static void append(struct buffer* to, int type, int mode, const uint64_t* words, int count) {
  const struct perf_event_header header = {type, mode, 8 + 8 * count};
  volatile struct perf_event_mmap_page* page = to->page;
  while (page->data_head + header.size - page->data_tail > to->data_bytes) continue;
  char* data = (char*)to->page + getpagesize();
  for (int i = -1; i < count; ++i) {
    memcpy(data + (page->data_head + 8 + 8 * i) % to->data_bytes,
           i < 0 ? (void*)&header : (void*)&words[i], 8);
  }
  __atomic_store_n(&page->data_head, page->data_head + header.size, __ATOMIC_RELEASE);
}

// Events in 1,000,000 cycles: 2,000,000 operations on Skylake, and 500,000 loads and stores.
static uint64_t count_of(uint64_t config) {
  const uint64_t counts[][2] = {{0, 1000000},     {1, 400000},      {0x03c7, 400000},
                                {0x60c7, 200000}, {0x81d0, 400000}, {0x82d0, 100000},
                                {0x83d0, 500000}};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; ++i) {
    if (counts[i][0] == config) return counts[i][1];
  }
  return 0;
}

static void sample(struct buffer* to, int mode, uint64_t ip, uint64_t address, uint64_t latency,
                   uint64_t source) {
  static uint64_t turns[2];
  const uint64_t turn = ++turns[to == &cycles];
  const uint64_t type = to->event->attributes.sample_type;
  uint64_t words[48];
  int count = 0;
  if (type & PERF_SAMPLE_IP) words[count++] = ip;
  if (type & PERF_SAMPLE_TIME) words[count++] = now(CLOCK_MONOTONIC);
  if (type & PERF_SAMPLE_ADDR) words[count++] = address;
  if (type & PERF_SAMPLE_CPU) words[count++] = 0;
  if (type & PERF_SAMPLE_PERIOD) words[count++] = 1000000;
  if (type & PERF_SAMPLE_READ) {
    const int size = to->event->size + to->event->is_member;
    words[count++] = size;
    words[count++] = turn * 1000000;
    words[count++] = turn * 1000000;
    for (int i = 0; i < size; ++i)
      words[count++] = to == &cycles ? turn * count_of(to->event->configs[i]) : turn;
  }
  if (type & PERF_SAMPLE_WEIGHT) words[count++] = latency;
  if (type & PERF_SAMPLE_DATA_SRC) words[count++] = source;
  append(to, PERF_RECORD_SAMPLE, mode | PERF_RECORD_MISC_EXACT_IP, words, count);
}

static void packet(uint8_t header, uint64_t payload) {
  volatile struct perf_event_mmap_page* page = loads.page;
  const int bytes = header < 0x40 ? 0 : 1 << ((header >> 4) & 3);
  for (int i = -1; i < bytes; ++i)
    aux[page->aux_head++ % page->aux_size] = i < 0 ? header : payload >> (8 * i);
}

static void spe_record(uint64_t ip, uint64_t address, uint64_t latency, uint64_t source) {
  const uint64_t start = loads.page->aux_head;
  packet(0xb0, ip | 1ULL << 63);
  packet(0x49, 0);
  packet(0x52, source == kFromRamPastTlb ? 0x33e : source == kFromRam ? 0x31e : 0x1e);
  packet(0x99, 7);
  packet(0x98, latency);
  packet(0xb2, address | 0x2aULL << 56);  // With a tag.
  packet(0x53, source == kFromL2 ? 8 : 14);
  while ((loads.page->aux_head + 9) % 64 != 0) packet(0, 0);
  packet(0x71, 0);
  append(&loads, PERF_RECORD_AUX, 0, (uint64_t[]){start, loads.page->aux_head - start, 0}, 3);
}

// The signal finds the thread two calls below the instruction that the record names.
NOINLINE static void load(void* function, const void* address, uint64_t latency, uint64_t source) {
  const uint64_t ip = (uint64_t)function + 1;
  const struct perf_event_attr* attributes = &loads.event->attributes;
  if (attributes->type == kIbsType) {
    sample(&loads, PERF_RECORD_MISC_USER, ip, 0, 0, kNoMemory);
    sample(&loads, PERF_RECORD_MISC_USER, ip, (uint64_t)table, 0,
           (kFromL2 & ~31) | PERF_MEM_OP_STORE);
    sample(&loads, PERF_RECORD_MISC_KERNEL, ~0xfffULL, ~0xffffULL, 900, kFromRam);
  }
  if (attributes->type == kSpeType) {
    spe_record(ip, (uint64_t)address, latency, source);
  } else if (attributes->config == 0x20d1) {  // A precise miss event says only that it is a load.
    sample(&loads, PERF_RECORD_MISC_USER, ip, (uint64_t)address, 0, kNoMemory + 1);
  } else {
    sample(&loads, PERF_RECORD_MISC_USER, ip, (uint64_t)address, latency, source);
  }
  if (cycles.page != NULL) sample(&cycles, PERF_RECORD_MISC_USER, ip, 0, 0, 0);
  siginfo_t info = {.si_signo = SIGURG, .si_code = POLL_IN};
  const int is_silent = attributes->type == kSpeType || !attributes->exclude_kernel;
  if (!is_silent || cycles.page != NULL)
    syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGURG, &info);
}

struct row {
  long key;
  char rest[200000 - sizeof(long)];
};

NOINLINE static struct row* make_matrix(void) { return malloc(320 * sizeof(struct row)); }

NOINLINE static void gather(const struct row* matrix) {
  for (int i = 0; i < 300; ++i)
    load(gather, &matrix[i].key, 200, i % 3 == 0 ? kFromRamPastTlb : kFromRam);
}

NOINLINE static int look_up(int i) { return table[64 * i]; }

// Here the function has returned before the signal comes.
NOINLINE static int scan(void) {
  int sum = 0;
  for (int i = 0; i < 600; ++i) {
    sum += look_up(i);
    load(look_up, &table[64 * i], 15, kFromL2);
  }
  return sum;
}

int main(int count, char** arguments) {
  find_buffers();
  if (loads.page == NULL) return 3;
  struct row* matrix = make_matrix();
  gather(matrix);
  const int sum = scan();
  const uint64_t least_ns = count > 1 ? strtoull(arguments[1], NULL, 10) : 900000000;
  while (now(CLOCK_THREAD_CPUTIME_ID) < least_ns) {
    // Otherwise the time in that system call would be the first finding.
    for (int i = 0; i < 100000; ++i) __asm__ volatile("");
  }
  free(matrix);
  return sum;
}
