// Acts on the kernel's records, which must come in order of time.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "collect/perf_data/call_path.h"
#include "collect/perf_data/tasks.h"

namespace stallprof::collect::perf_data {

struct RecordTally {
  std::vector<std::uint64_t> samples = std::vector<std::uint64_t>(kMaxEvents);  // By index.
  std::uint64_t with_data = 0;  // Samples with a data address, or registers to find one from.
  std::uint64_t unreadable = 0;
  std::uint64_t throttles = 0;
  std::uint64_t lost_in_buffers = 0;
  // The same losses as the events counted them, which perf appends when it ends. Unlike the
  // buffers' own reports these include the very last.
  std::uint64_t lost_by_events = 0;
  std::uint64_t lost_in_hardware = 0;

  std::uint64_t Lost() const {
    return std::max(lost_in_buffers, lost_by_events) + lost_in_hardware;
  }
};

class Interpreter {
 public:
  Interpreter(const Description& description, MappedFiles& files, Tasks& tasks)
      : events_(description.events), files_(files), tasks_(tasks), paths_(description, files) {}

  // `time_ns` is 0 if the record has none.
  void Interpret(const Record& record, std::uint64_t time_ns);
  // As for a record of that mapping.
  void Map(TaskId task, binary::AddressRange range, std::uint64_t file_offset, MappedFile& file,
           bool is_executable);

  const RecordTally& tally() const { return tally_; }
  const PathTally& path_tally() const { return paths_.tally(); }

 private:
  // Each is false if the record makes no sense.
  bool OnSample(const Record& record, std::uint64_t time_ns);
  bool OnMapping(const Record& record);
  bool OnName(const Record& record);
  bool OnForkOrExit(const Record& record);
  bool OnLoss(const Record& record, std::uint64_t time_ns);

  bool AddGroup(const Event& leader, const events::PerfSample& decoded,
                const ImportedSample& sample, const CallPath& path);
  bool Add(const Event& event, TaskId task, ImportedSample sample, const CallPath& path);
  bool IsX86Code(std::uint64_t address, const AddressSpace& space);

  const EventList& events_;
  MappedFiles& files_;
  Tasks& tasks_;
  CallPathFinder paths_;
  RecordTally tally_;
  const Event* clock_event_ = nullptr;  // The one whose samples make up the threads' CPU time.
  // By ID and, for an inherited event, by thread.
  absl::flat_hash_map<std::pair<std::uint64_t, std::uint32_t>, std::uint64_t> last_counts_;
};

}  // namespace stallprof::collect::perf_data
