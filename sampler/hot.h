// What every timer sample runs and reads lies together, and is fetched at once.
//
// After some milliseconds of the program, none of it is in the caches or the TLB. Taken one after
// another, those misses would cost several times as much as the work.
#pragma once

#include <cstddef>

#define STALLPROF_HOT_CODE [[gnu::section("stallprof_hot_code")]]
#define STALLPROF_HOT_DATA [[gnu::section("stallprof_hot_data")]]

namespace stallprof::sampler {

// The linker defines these.
extern const char hot_code_start[] asm("__start_stallprof_hot_code");
extern const char hot_code_end[] asm("__stop_stallprof_hot_code");
extern const char hot_data_start[] asm("__start_stallprof_hot_data");
asm(".hidden __start_stallprof_hot_code, __stop_stallprof_hot_code, __start_stallprof_hot_data");

// `process` comes last among the data, and most of it is rarely read.
constexpr std::size_t kHotDataBytes = 320;

// The address need not be valid.
[[gnu::always_inline]] inline void Prefetch(const void* start, std::size_t bytes = 1) {
  constexpr std::size_t kLineBytes = 64;
  for (std::size_t at = 0; at < bytes; at += kLineBytes) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
  }
}

}  // namespace stallprof::sampler
