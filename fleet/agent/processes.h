// The node's processes, from the kernel's records of forks, execs and mappings. One is looked into
// only once it is sampled; if it has gone by then, its parents tell whose it was.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <vector>

#include "fleet/agent/code_files.h"
#include "fleet/agent/inspection.h"
#include "fleet/batch.h"

namespace stallprof::fleet {

struct CodeMapping {
  binary::AddressRange range;
  std::uint64_t file_offset = 0;
  std::shared_ptr<CodeFile> file;  // Null for generated code.
};

// A process between two execs.
struct Image {
  std::vector<int> pids;  // Its own, and then its ancestors'.
  // Shared with its forks until one changes it. A later mapping covers an earlier one.
  std::shared_ptr<std::vector<CodeMapping>> code = std::make_shared<std::vector<CodeMapping>>();
  std::string program;
  bool has_code = false;  // All its mappings are known.
  bool is_parallel = false;
  bool has_ended = false;
  std::shared_ptr<const Owner> owner;
  std::optional<std::uint64_t> inspected_ns;
  bool is_inspected_now = false;
  std::uint64_t used_ns = 0;

  const CodeMapping* CodeAt(std::uint64_t address) const;
  Account ToAccount() const;
};

class Processes {
 public:
  Processes(Errands& errands, CodeFiles& files, std::optional<unsigned> only_uid,
            bool looks_for_counters)
      : errands_(errands),
        files_(files),
        only_uid_(only_uid),
        looks_for_counters_(looks_for_counters) {}

  // In order of time.
  void OnFork(int parent, int child, std::uint64_t now_ns);
  void OnExec(int pid, const std::string& name, std::uint64_t now_ns);
  void OnMapping(int pid, binary::AddressRange range, std::uint64_t file_offset, FileKey key,
                 std::uint64_t now_ns);
  void OnExit(int pid, std::uint64_t now_ns);
  void OnLostRecords();

  const std::shared_ptr<Image>& Find(int pid, std::uint64_t now_ns);
  // False while it is being looked into for the first time. Later looks hold nothing up.
  bool Settle(const std::shared_ptr<Image>& image, std::uint64_t now_ns);
  bool IsWanted(const Image& image) const;

  // Those that have ended, or that have not been seen for `idle_ns`.
  void Forget(std::uint64_t now_ns, std::uint64_t idle_ns);
  std::size_t size() const { return images_.size(); }
  // When a process was last seen to have counters of its own.
  std::optional<std::uint64_t> counters_seen_ns() const { return counters_seen_ns_; }

 private:
  void Take(Image& image, const Inspection& inspection);

  Errands& errands_;
  CodeFiles& files_;
  std::optional<unsigned> only_uid_;
  bool looks_for_counters_;
  absl::flat_hash_map<int, std::shared_ptr<Image>> images_;
  std::optional<std::uint64_t> counters_seen_ns_;
};

}  // namespace stallprof::fleet
