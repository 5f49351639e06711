#include "sampler/slots.h"

#include <algorithm>
#include <array>

#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

constexpr std::size_t kMostBoards = 256;

struct Board {
  std::atomic<recording::RingControl*> control;
  std::atomic<std::byte*> data;
};

constinit std::array<Board, kMostBoards> boards{};
constinit std::atomic<std::size_t> slots_claimed = 0;

// Of two threads that open a board at once, one's is never used.
bool Open(Board& board) {
  if (board.data != nullptr) return true;
  const SharedRing fresh = ClaimSharedRing();
  if (fresh.data == nullptr) return false;
  fresh.control->has_slots = 1;
  recording::RingControl* none = nullptr;
  if (board.control.compare_exchange_strong(none, fresh.control)) board.data = fresh.data;
  for (int tries = 0; board.data == nullptr && tries < 1000; ++tries) Syscall(SYS_sched_yield);
  return board.data != nullptr;
}

}  // namespace

std::byte* ClaimSlot() {
  const std::size_t at = slots_claimed++ * recording::kSlotBytes;
  const std::size_t index = at / process.config.ring_bytes;
  const std::uint64_t offset = at % process.config.ring_bytes;
  if (index >= std::min<std::size_t>(kMostBoards, process.config.ring_count / 4) ||
      !Open(boards[index])) {
    return nullptr;
  }
  std::atomic<std::uint64_t>& shown = boards[index].control.load()->board_bytes;
  std::uint64_t before = shown;
  while (before <= offset && !shown.compare_exchange_weak(before, offset + recording::kSlotBytes)) {
  }
  return boards[index].data + offset;
}

// The parent's boards stay mapped, for a hook that a signal handler forked in the middle of.
void ForgetParentSlots() {
  for (std::size_t i = 0; i < kMostBoards && boards[i].control != nullptr; ++i) {
    boards[i].control = nullptr;
    boards[i].data = nullptr;
  }
  slots_claimed = 0;
}

}  // namespace stallprof::sampler
