// The malloc family, over whichever allocator comes next. Blocks get no header and no padding, and
// the usual call is a test and a jump.
#include <cerrno>
#include <cstdint>

#include "sampler/heap.h"
#include "sampler/next.h"
#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

template <auto kFunction, typename... Arguments>
[[gnu::noinline]] void* AllocateSlowly(Arguments... arguments, std::size_t bytes) {
  return AllocateAndConsider(bytes, [=] { return (Next().*kFunction)(arguments...); });
}

template <auto kFunction, typename... Arguments>
[[gnu::always_inline]] inline void* Allocate(std::size_t bytes, Arguments... arguments) {
  if (SkipsBlock(bytes)) return (next_functions.*kFunction)(arguments...);
  return AllocateSlowly<kFunction, Arguments...>(arguments..., bytes);
}

[[gnu::noinline]] void FreeTracked(void* block) {
  ReleaseBlock(block);
  next_functions.free(block);
}

[[gnu::noinline]] void FreeSlowly(void* block) {
  if (__builtin_expect(tracked_blocks.Holds(block), 0)) return FreeTracked(block);
  next_functions.free(block);
}

// The old block's end is timed before the call, after which another thread may own its address.
[[gnu::noinline]] void* ReallocateTracked(void* block, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  const bool was_tracked = tracked_blocks.Remove(address);
  const std::uint64_t before_ns = Now();
  void* moved = next_functions.realloc(block, bytes);
  if (was_tracked && moved == nullptr && bytes != 0) {
    tracked_blocks.Add(address);
  } else if (was_tracked) {
    RecordRelease(before_ns, address, 0);
  }
  if (!SkipsBlock(bytes)) ConsiderBlock(moved, bytes, __builtin_return_address(0));
  return moved;
}

[[gnu::always_inline]] inline void* Reallocate(void* block, std::size_t bytes) {
  if (tracked_blocks.MayHold(block) && tracked_blocks.Holds(block))
    return ReallocateTracked(block, bytes);
  return Allocate<&NextFunctions::realloc>(bytes, block, bytes);
}

}  // namespace

STALLPROF_HOOK void* malloc(std::size_t bytes) noexcept {
  return Allocate<&NextFunctions::malloc>(bytes, bytes);
}

STALLPROF_HOOK void free(void* block) noexcept {
  if (__builtin_expect(tracked_blocks.MayHold(block), 0)) return FreeSlowly(block);
  next_functions.free(block);
}

// A product that overflows makes the call fail, and then its value does not matter.
STALLPROF_HOOK void* calloc(std::size_t count, std::size_t bytes) noexcept {
  return Allocate<&NextFunctions::calloc>(count * bytes, count, bytes);
}

STALLPROF_HOOK void* realloc(void* block, std::size_t bytes) noexcept {
  return Reallocate(block, bytes);
}

STALLPROF_HOOK void* reallocarray(void* block, std::size_t count, std::size_t bytes) noexcept {
  if (!__builtin_mul_overflow(count, bytes, &bytes)) return realloc(block, bytes);
  errno = ENOMEM;
  return nullptr;
}

STALLPROF_HOOK void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return Allocate<&NextFunctions::aligned_alloc>(bytes, alignment, bytes);
}

STALLPROF_HOOK void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  return Allocate<&NextFunctions::memalign>(bytes, alignment, bytes);
}

STALLPROF_HOOK void* valloc(std::size_t bytes) noexcept {
  return Allocate<&NextFunctions::valloc>(bytes, bytes);
}

STALLPROF_HOOK void* pvalloc(std::size_t bytes) noexcept {
  return Allocate<&NextFunctions::pvalloc>(bytes, bytes);
}

STALLPROF_HOOK int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  if (SkipsBlock(bytes)) return next_functions.posix_memalign(block, alignment, bytes);
  if (!TracksHeap()) {
    PassOverBlock(bytes);
    return next_functions.posix_memalign(block, alignment, bytes);
  }
  const int error = next_functions.posix_memalign(block, alignment, bytes);
  ConsiderBlock(error == 0 ? *block : nullptr, bytes, __builtin_return_address(0));
  return error;
}

}  // namespace stallprof::sampler
