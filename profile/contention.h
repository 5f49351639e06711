// Finds the cache lines that threads fight over, from sampled addresses. docs/sharing.md gives the
// rules.
#pragma once

#include <cstdint>
#include <span>

namespace stallprof::profile {

constexpr std::uint64_t kCacheLineBytes = 64;
constexpr auto kLineBytes = static_cast<std::int64_t>(kCacheLineBytes);  // Beside offsets.

// One sample of one process.
struct Touch {
  enum class Snoop : std::uint8_t { kNone, kPeer, kModified };
  enum class Sharing : std::uint8_t { kNone, kFalse, kTrue, kUnknown };

  std::uint64_t time_ns = 0;
  std::uint32_t thread = 0;
  std::int64_t cpu = 0;
  std::uint64_t cpu_ns = 0;  // That a timer sample stands for; 0 for other samples.
  std::uint64_t address = 0;
  // A bit for each byte of the address's line that the code around the sample uses, and that it
  // writes. None are used if the sample has no address.
  std::uint64_t used = 0;
  std::uint64_t written = 0;
  std::uint64_t block = 0;  // Where its block or variable starts; 0 if that is unknown.
  Snoop snoop = Snoop::kNone;
  Sharing sharing = Sharing::kNone;

  std::uint64_t line() const { return address / kCacheLineBytes; }
};

// Sets `sharing`. `touches` are in order of time, and `cache_bytes` is what one core keeps to
// itself. Returns how many of those with an address came while another thread was seen running.
std::int64_t FindContention(std::span<Touch> touches, std::uint64_t cache_bytes);

}  // namespace stallprof::profile
