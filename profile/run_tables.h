// The tables that all images of a run go into, and what is done once for a rank or an image. One
// thread at a time uses them, in the order of the images.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "profile/bucket_table.h"
#include "profile/call_table.h"
#include "profile/code_table.h"
#include "profile/count_table.h"
#include "profile/heap.h"
#include "profile/heap_table.h"
#include "profile/run_files.h"
#include "profile/run_notes.h"
#include "profile/writer.h"
#include "recording/launch.h"

namespace stallprof::profile {

// What the images under one launcher share.
struct Rank {
  recording::LaunchFile file;
  const std::map<std::uint32_t, RunFiles::Image>* images;
  std::int64_t clock_offset_ns = 0;  // From its monotonic clock to the run's.
  std::vector<Id> events;            // The catalog's id for each of its events.
  CountTable::Groups groups;
  std::multimap<std::uint32_t, recording::ProcessStartRecord> forks;  // By the parent's serial.
  std::map<std::uint32_t, std::vector<Block>> inherited;              // By the child's serial.
  std::map<std::uint32_t, std::int64_t> images_by_pid;
  std::int64_t thread_cpu_ns = 0;

  std::int64_t RunTime(std::uint64_t time_ns) const {
    return static_cast<std::int64_t>(time_ns + clock_offset_ns);
  }
};

class RunTables {
 public:
  explicit RunTables(ModuleTable& modules) : code(catalog, modules) {}

  // Sets what their images are read with: clocks, events and counters. There is at least one.
  void AddRanks(std::vector<Rank>& ranks);

  void BeginRank(Rank& rank, const std::filesystem::path& directory);
  void EndRank(Rank& rank);

  // `log` has a start.
  void AddProcess(Rank& rank, const ProcessLog& log);
  Heap BuildHeap(Rank& rank, std::uint32_t serial, ProcessLog& log, const ModuleMap& modules);

  absl::Status Finish(ProfileWriter& writer);

  Catalog catalog;
  CodeTable code;
  BucketTable buckets{catalog, code};
  HeapTable heaps{catalog, code, buckets};
  CountTable counts{catalog};
  CallTable calls{catalog, code};
  RunNotes notes;

 private:
  Id AddEvent(const recording::SampledEvent& event);
  void NoteHiddenHeap(const ProcessLog& log, const ModuleMap& modules);

  std::set<Id> checked_programs_;
};

}  // namespace stallprof::profile
