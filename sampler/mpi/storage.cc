#include "sampler/mpi/storage.h"

#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <utility>

namespace stallprof::sampler::mpi {
namespace {

constexpr std::size_t kMostBytes = std::size_t{256} << 20;
constexpr std::size_t kChunkBytes = std::size_t{64} << 10;

struct FreeBlock {
  FreeBlock* next;
};

constinit std::atomic<bool> is_locked = false;
std::array<FreeBlock*, 64> free_blocks;  // By the logarithm of their size.
std::span<std::byte> chunk;
std::size_t mapped_bytes;

int SizeClass(std::size_t bytes) { return static_cast<int>(std::bit_width((bytes - 1) | 15)); }

}  // namespace

bool calls_overlap;

[[gnu::noinline]] void Lock::Acquire() {
  for (int tries = 1; is_locked.exchange(true, std::memory_order_acquire); ++tries) {
    if (tries % 64 == 0) Syscall(SYS_sched_yield);
  }
}

void Lock::Release() { is_locked.store(false, std::memory_order_release); }

void* Allocate(const Lock& /*held*/, std::size_t bytes) {
  if (bytes > kMostBytes) return nullptr;
  const int size_class = SizeClass(bytes);
  if (FreeBlock*& first = free_blocks[size_class]) return std::exchange(first, first->next);
  bytes = std::size_t{1} << size_class;
  if (chunk.size() < bytes) {
    const std::size_t wanted = std::max(bytes, kChunkBytes);
    if (mapped_bytes + wanted > kMostBytes) return nullptr;
    std::byte* memory = AsMapping(Syscall(SYS_mmap, nullptr, wanted, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (memory == nullptr) return nullptr;
    mapped_bytes += wanted;
    chunk = {memory, wanted};
  }
  return std::exchange(chunk, chunk.subspan(bytes)).data();
}

void Free(const Lock& /*held*/, void* block, std::size_t bytes) {
  FreeBlock*& first = free_blocks[SizeClass(bytes)];
  first = new (block) FreeBlock{first};
}

}  // namespace stallprof::sampler::mpi
