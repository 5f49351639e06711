// Unwinds the kernel's stack snapshots, as in `perf record --call-graph dwarf`, with libunwind.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collect/perf_data/address_space.h"
#include "collect/perf_data/user_registers.h"

struct unw_addr_space;

namespace stallprof::collect::perf_data {

struct Snapshot {
  UserRegisters registers;
  events::Words stack;  // Upwards from the stack pointer.
};

// Why a walk stopped.
enum class WalkEnd {
  kComplete,
  kSnapshotTooShort,
  kNoBinary,
  kNoUnwindTable,
  kOtherArchitecture,
  kNoLibunwind,
};

class SnapshotUnwinder {
 public:
  explicit SnapshotUnwinder(MappedFiles& files) : files_(files) {}
  ~SnapshotUnwinder();
  SnapshotUnwinder(const SnapshotUnwinder&) = delete;
  SnapshotUnwinder& operator=(const SnapshotUnwinder&) = delete;

  // Appends addresses, innermost first; a caller's lies inside its call. `architecture` is that of
  // the recording, or empty if it is unknown.
  WalkEnd Walk(const std::string& architecture, const AddressSpace& space, const Snapshot& snapshot,
               std::vector<std::uint64_t>& addresses);

  // Meaningful if the snapshot is of this machine's architecture.
  static std::optional<std::uint64_t> StackPointer(const UserRegisters& registers);

 private:
  WalkEnd FollowTables(const std::string& architecture, const AddressSpace& space,
                       const Snapshot& snapshot, std::vector<std::uint64_t>& addresses);
  // Whether a walk that went astray had reached a binary's entry point. Then it ends there.
  bool EndAtEntry(const AddressSpace& space, std::vector<std::uint64_t>& addresses);

  MappedFiles& files_;
  unw_addr_space* unwind_space_ = nullptr;
  std::uint64_t cached_code_version_ = 0;
};

}  // namespace stallprof::collect::perf_data
