// The program's own mappings. Those that the C library makes for itself do not come this way.
#include <fcntl.h>

#include <array>
#include <cstdarg>

#include "sampler/heap.h"
#include "sampler/next.h"
#include "sampler/system.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

void RecordFileMapping(const void* address, std::size_t bytes, int descriptor) {
  std::array<char, 40> link{};
  AppendNumber(AppendText(link.data(), "/proc/self/fd/"), descriptor, 10);
  std::array<char, 512> path{};  // Small, because this is the program's stack.
  const long length = Syscall(SYS_readlinkat, AT_FDCWD, link.data(), path.data(), path.size());
  const std::string_view name(path.data(), length < 0 ? 0 : length);
  if (name == "/dev/zero") return RecordAnonymousMapping(address, bytes);
  const recording::FileMappingRecord record{Now(), reinterpret_cast<std::uintptr_t>(address),
                                            bytes};
  RingAccess ring = RingAccess::ForHook();
  if (ring && !ring.Write(record, name)) ring.CountLostHeapRecord();
}

void* Map(void* hint, std::size_t bytes, int protection, int flags, int descriptor, off_t offset) {
  void* address = Next().mmap(hint, bytes, protection, flags, descriptor, offset);
  if (address == MAP_FAILED || !TracksHeap()) return address;
  if ((flags & MAP_ANONYMOUS) != 0) {
    RecordAnonymousMapping(address, bytes);
  } else {
    RecordFileMapping(address, bytes, descriptor);
  }
  return address;
}

}  // namespace

STALLPROF_HOOK void* mmap(void* hint, std::size_t bytes, int protection, int flags, int descriptor,
                          off_t offset) noexcept {
  return Map(hint, bytes, protection, flags, descriptor, offset);
}

STALLPROF_HOOK void* mmap64(void* hint, std::size_t bytes, int protection, int flags,
                            int descriptor, off_t offset) noexcept {
  return Map(hint, bytes, protection, flags, descriptor, offset);
}

STALLPROF_HOOK int munmap(void* address, std::size_t bytes) noexcept {
  if (!TracksHeap()) return next_functions.munmap(address, bytes);
  const std::uint64_t before_ns = Now();
  const int result = next_functions.munmap(address, bytes);
  if (result == 0) RecordRelease(before_ns, reinterpret_cast<std::uintptr_t>(address), bytes);
  return result;
}

// Like a block that realloc has moved, the result belongs to the site that remapped it.
STALLPROF_HOOK void* mremap(void* address, std::size_t old_bytes, std::size_t bytes, int flags,
                            ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & ~MREMAP_MAYMOVE) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  if (!TracksHeap()) return next_functions.mremap(address, old_bytes, bytes, flags, target);
  const std::uint64_t before_ns = Now();
  void* moved = next_functions.mremap(address, old_bytes, bytes, flags, target);
  if (moved == MAP_FAILED) return moved;
  if (old_bytes != 0)
    RecordRelease(before_ns, reinterpret_cast<std::uintptr_t>(address), old_bytes);
  RecordAnonymousMapping(moved, bytes);
  return moved;
}

}  // namespace stallprof::sampler
