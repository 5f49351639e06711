// Writes the recording of one program image: a process from a fork or an exec to the next exec.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collect/perf_data/address_space.h"
#include "collect/perf_data/call_path.h"
#include "recording/file.h"

namespace stallprof::collect::perf_data {

struct Thread {
  std::uint32_t tid = 0;
  std::string name;
  std::uint64_t start_ns = 0;
  std::optional<std::uint64_t> end_ns;
  recording::CpuClocks clocks{};  // The last reading, if any, plus the time samples since.
  recording::CpuClocks clocks_at_start{};
  std::uint64_t clocks_read_ns = 0;
  std::uint64_t written_cpu_ns = 0;
  // The kernel's count of its CPU time when it exited, and the clock when that count began.
  std::uint64_t counted_ns = 0;
  std::uint64_t counted_from_ns = 0;
  std::uint64_t stream = 0;  // 0 until its first sample.
  std::uint64_t stack_low = 0;
  std::vector<recording::Frame> last_path;  // Outermost first.
};

struct ImportedSample {
  std::uint64_t time_ns;
  std::uint64_t weight;
  std::uint32_t cpu;
  std::uint16_t event;
  bool in_kernel;
  std::optional<recording::MemoryAccess> access;
  std::optional<recording::RegistersX86> registers;
  std::optional<std::uint64_t> stack_pointer;
};

// Modules and mappings are written when a sample first needs them, so that the many which a
// system-wide recording lists in vain cost nothing.
class Image {
 public:
  Image(recording::FileWriter file, const recording::ProcessStartRecord& start,
        const AddressSpace& space, MappedFiles& files);

  // After the address space has taken it.
  void NoteMapping(const Mapping& mapping);
  void AddSample(Thread& thread, const ImportedSample& sample, const CallPath& path,
                 const AddressSpace& space);
  // Lists a thread that has had no sample, and will have none.
  void AddIdleThread(Thread& thread);
  // Unless the thread is not listed, or has not run since the last time.
  void UpdateClocks(Thread& thread, std::uint64_t now_ns);
  // `now_ns` stands in for the end of a thread that was not seen to exit.
  void EndThread(const Thread& thread, std::uint64_t now_ns);
  void End(std::uint64_t now_ns);

  std::size_t unwritten_bytes() const { return chunk_.size(); }
  absl::Status Flush();

 private:
  struct Numbered {
    std::uint32_t id;  // 0 when they have run out.
    Module module;
  };

  const Numbered& Number(const Mapping& code, std::uint64_t time_ns);
  std::uint32_t WriteModule(const Module& module, std::uint64_t time_ns);
  void SwitchTo(Thread& thread);
  void WriteClocks(const Thread& thread, std::uint64_t time_ns, bool ended);
  void StartThread(Thread& thread, const ImportedSample& sample, const AddressSpace& space);
  void WriteDataMappings(std::uint64_t time_ns, const AddressSpace& space);

  recording::FileWriter file_;
  MappedFiles& files_;
  std::uint32_t pid_;
  const MappedFile* program_ = nullptr;
  std::string chunk_;
  std::uint64_t streams_ = 0;
  std::uint64_t current_stream_ = 0;
  absl::flat_hash_map<std::uint64_t, Numbered> by_code_start_;
  absl::flat_hash_map<std::pair<const MappedFile*, std::uint64_t>, std::uint32_t> ids_;  // By bias.
  // The mappings that are new since data was last written; unset if all must be written.
  std::optional<std::vector<Mapping>> new_mappings_;
  // Binaries' variables and threads' stacks, which no mapping's bucket may cover. By start.
  std::map<std::uint64_t, std::uint64_t> named_ranges_;
  std::vector<recording::Frame> frames_;
  std::string tail_;
};

}  // namespace stallprof::collect::perf_data
