// The table of loaded code: which module holds an address, and where its unwind tables are.
//
// Libraries loaded at start-up never go away. Any other is checked against the loader once in each
// walk, so neither dlopen nor dlclose has to be wrapped. Entries are only added, without a lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "recording/records.h"
#include "unwind/walker.h"

namespace stallprof::sampler {

class RingAccess;

// Whose code a module holds, as far as paths through an OpenMP runtime need to know.
enum class Layer : std::uint8_t { kUser, kSystem, kOpenMp, kSampler };

struct alignas(64) Module {
  std::uint64_t code_start;
  std::uint64_t code_end;
  unwind::CodeModule code;
  Layer layer;
  recording::ModuleRecord record;
  std::string_view path;
  std::uint64_t build_id_address;  // 0 if it has none.
  std::uint64_t name_hash;
  std::atomic<bool> ready;
  std::atomic<std::uint32_t> announced_in;  // The serial of the image that last recorded it.

  bool Holds(std::uint64_t pc) const { return pc - code_start < code_end - code_start; }
};

// Called once, at start-up.
void FindPermanentModules();

// Safe in the handler, like everything below.
bool IsSamplerCode(std::uint64_t pc);
Layer LayerOf(recording::Frame frame);
const Module* ProgramModule();  // Null before start-up.

// Records the modules that this image's recording still lacks.
void AnnounceModules(RingAccess& ring);
void ReannounceModules();

// What finding the modules of these frames will read.
void PrefetchModules(std::span<const recording::Frame> frames);

// Where the calling thread has its thread-local variables.
void RecordThreadStorage(RingAccess& ring);

// For one walk: it trusts what it has checked, since code on the stack cannot be unloaded.
class ModuleFinder {
 public:
  const unwind::CodeModule* Find(std::uint64_t pc) {
    if (last_ == nullptr || !last_->Holds(pc)) last_ = Search(pc);
    return last_ == nullptr ? nullptr : &last_->code;
  }

 private:
  const Module* Search(std::uint64_t pc);

  const Module* last_ = nullptr;
  std::array<const Module*, 8> checked_{};
  std::size_t checked_count_ = 0;
};

}  // namespace stallprof::sampler
