// Probes of a std::unordered_map with 2 Mi entries (buckets and nodes both come from make_map),
// with streamed keys and a small tally. `small` shrinks the map to 256 entries.
// build: g++ -O2 -g $SRC -o $OUT
// culprit: make_map
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <unordered_map>
#include <vector>

#define NOINLINE __attribute__((noinline))
static double cpu_seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}
static inline uint64_t mix(uint64_t x) {
  x *= 0x9e3779b97f4a7c15ull;
  x ^= x >> 32;
  x *= 0xd6e8feb86659fd93ull;
  return x ^ (x >> 32);
}

using Map = std::unordered_map<uint64_t, uint64_t>;
NOINLINE Map* make_map(size_t n) {
  Map* m = new Map;
  m->reserve(n);
  for (size_t i = 0; i < n; i++) (*m)[i * 7] = i;
  return m;
}
NOINLINE std::vector<uint64_t> make_keys(size_t m, size_t n) {
  std::vector<uint64_t> v(m);
  for (size_t i = 0; i < m; i++) v[i] = mix(i) % n * 7;
  return v;
}
NOINLINE std::vector<long> make_tally() { return std::vector<long>(64); }
NOINLINE void kernel(const Map& map, const std::vector<uint64_t>& keys, std::vector<long>& tally) {
  size_t i = 0;
  for (uint64_t k : keys) {
    auto it = map.find(k);
    if (it != map.end()) tally[i++ & 63] += it->second;
  }
}
int main(int argc, char** argv) {
  int small = argc > 1 && !strcmp(argv[1], "small");
  size_t n = small ? 256 : 1 << 21;
  Map* map = make_map(n);
  auto keys = make_keys(1 << 21, n);
  auto tally = make_tally();
  double t0 = cpu_seconds();
  for (int r = 0; r < 12; r++) kernel(*map, keys, tally);
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(tally[1]), cpu_seconds() - t0);
  return 0;
}
