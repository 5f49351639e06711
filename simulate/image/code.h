// One image's modules, and the segments of their code that have been described.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "profile/bucket_table.h"
#include "profile/code_table.h"
#include "simulate/plan.h"

namespace stallprof::simulate {

using recording::Frame;

// How a function of the allocator takes its arguments.
enum class Allocator : std::uint8_t {
  kNone,
  kMalloc,
  kCalloc,
  kRealloc,
  kReallocArray,
  kMemalign,
  kPosixMemalign,
  kFree,
};

struct Segment {
  struct Instruction {
    Frame frame;
    NameSet functions;  // Its own, inlined or not.
    std::uint32_t flops;
    bool is_counted;  // False if it began in the segment before.
  };
  struct Access {
    std::uint16_t bytes;
    std::uint16_t instruction;
    bool is_store;
  };

  struct Outline {
    std::uint64_t address = 0;
    std::uint16_t bytes = 1;
    std::uint16_t flags = 0;  // SegmentFlags
    std::uint16_t words = 0;  // That follow its id.
    std::uint16_t counted = 0;
  };

  Outline outline;
  std::vector<Access> accesses;
  std::vector<Instruction> instructions;
  Frame last_byte = 0;  // Which stands for a call.
  Frame target = 0;     // Of that call, if it is direct.
  Allocator allocator = Allocator::kNone;
  bool has_lines = false;
  bool begins_function = false;  // These two are known only where rules or filters need them.
  NameSet begun = 0;

  Frame FrameOfAccess(std::size_t index) const {
    return instructions[accesses[index].instruction].frame;
  }
};

class Code {
 public:
  struct Loaded {
    std::uint64_t end;
    std::uint64_t bias;
    std::uint32_t id;
    binary::Binary* file;  // Null for our own.
    std::uint64_t code;    // An address that is mapped as long as it is loaded.
  };
  using LoadedMap = absl::btree_map<std::uint64_t, Loaded>;

  explicit Code(const Plan& plan);

  // For a mapping of code. Null unless that loads a module. `hooks` gets its allocator's entries.
  const LoadedMap::value_type* Load(const std::string& path, binary::AddressRange range,
                                    std::uint64_t file_offset, std::vector<std::uint64_t>& hooks);
  void Unload(binary::AddressRange range);
  const LoadedMap& loaded() const { return loaded_; }
  const std::vector<profile::LoggedModule>& modules() const { return modules_; }

  // False if the words of the kSegmentMessage make no sense.
  bool Describe(std::span<const std::uint64_t> words);
  const Segment* Find(std::uint32_t id) const { return id < by_id_.size() ? by_id_[id] : nullptr; }

  Frame FrameAt(std::uint64_t address) const;
  profile::CodeAddress Translate(Frame frame) const { return map_.Translate(frame); }
  // Innermost first.
  const std::vector<profile::CodeFrame>& SourceOf(Frame frame) {
    return table_.FramesAt(Translate(frame));
  }
  binary::Binary* BinaryOf(Frame frame) { return table_.BinaryOf(Translate(frame).module); }
  profile::BucketTable& buckets() { return buckets_; }

 private:
  std::uint32_t AddModule(const std::string& path, const binary::ElfFile& elf);
  void FindAllocators(const Loaded& module, std::vector<std::uint64_t>& hooks);
  const Loaded* Holding(std::uint64_t address) const;
  Segment::Instruction ReadInstruction(std::span<const std::uint64_t> words, Segment& segment);
  void FindEntry(Segment& segment);

  const Plan& plan_;
  const bool names_functions_;
  // As the profile's builder has them, so that rules know the names that reports show.
  profile::Catalog catalog_;
  profile::ModuleTable binaries_{/*has_spare_cpu=*/false};
  profile::CodeTable table_{catalog_, binaries_};
  profile::BucketTable buckets_{catalog_, table_};
  profile::ModuleMap map_;

  std::vector<profile::LoggedModule> modules_;
  LoadedMap loaded_;
  absl::flat_hash_map<Frame, Allocator> allocators_;
  std::deque<Segment> segments_;
  std::vector<const Segment*> by_id_;
  // Valgrind translates code again when its cache is full.
  absl::flat_hash_map<std::pair<Frame, std::uint64_t>, const Segment*> by_content_;
};

// As in "solve (a.c:12)".
std::string PlaceText(const binary::SourceFrame& source);

}  // namespace stallprof::simulate
