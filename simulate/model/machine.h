// The caches that are simulated: from a file, from this machine, or as a what-if changes them.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/exact_counts.h"

namespace stallprof::simulate {

using recording::kCacheLevels;
using recording::kLevelNames;
using recording::kTlb;

enum class Replacement : std::uint8_t { kLru, kPseudoLru, kFifo, kRandom };

// A TLB is a cache whose lines are pages.
struct Level {
  std::uint64_t bytes = 0;
  std::uint64_t ways = 0;
  std::uint64_t line_bytes = 0;
  std::uint64_t latency = 0;  // In cycles: of a hit, but in a TLB of a miss.
  Replacement replacement = Replacement::kLru;
  bool writes_through = false;
  bool prefetches_streams = false;
  bool prefetches_strides = false;
  std::uint64_t distance = 4;  // How many lines or strides ahead it prefetches.
  bool is_shared = false;      // By all threads of a process.

  std::uint64_t lines() const { return bytes / line_bytes; }
};

struct Machine {
  std::array<std::optional<Level>, kLevelNames.size()> levels;
  std::uint64_t memory_latency = 200;

  std::string Describe() const;
};

// With the line, ways and latency that a file may leave out, and no size.
Level UsualLevel(std::size_t level);

// In either, a level past the TLB is the memory.
std::optional<std::size_t> LevelNamed(std::string_view name);
std::vector<std::string> KeysOf(std::size_t level);

// `key` is one of KeysOf(level). An error is a cause and, on a second line, a remedy.
absl::Status SetKey(Machine& machine, std::size_t level, std::string_view key,
                    std::string_view value);
absl::Status CheckGeometry(const Machine& machine, std::size_t level);

// 64, 32KiB, 32K or 32KB: all in powers of two.
std::optional<std::uint64_t> ParseBytes(std::string_view text);
std::string BytesText(std::uint64_t bytes);

absl::StatusOr<Machine> ReadMachine(const std::filesystem::path& path);

}  // namespace stallprof::simulate
