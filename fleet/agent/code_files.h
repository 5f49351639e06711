// The files that processes have mapped as code. One is looked for only when a sample needs it.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "fleet/agent/digest_cache.h"
#include "fleet/agent/errands.h"

namespace stallprof::fleet {

struct FileKey {
  std::string path;  // As its process sees it.
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t generation = 0;

  auto operator<=>(const FileKey&) const = default;
};

struct CodeFile {
  FileKey key;
  std::string name;  // As `run` would call it: libz.so.1 for libz.so.1.2.13.
  std::shared_ptr<const Digest> digest;
  std::optional<std::uint64_t> sought_ns;  // When the last search ended.
  bool is_sought = false;
};

class CodeFiles {
 public:
  CodeFiles(Errands& errands, const std::filesystem::path& cache_directory);

  // For a new mapping. Null for memory that is in no file.
  std::shared_ptr<CodeFile> Find(FileKey key, std::uint64_t now_ns);

  // False while its digest may yet come. It is sought as `pids` see it, which run as `uid`.
  bool Settle(const std::shared_ptr<CodeFile>& file, const std::vector<int>& pids, unsigned uid,
              std::uint64_t now_ns);

  void Forget();  // Those that no process maps.
  // While it is set, what is not known yet stays unnamed.
  void set_is_paused(bool is_paused) { is_paused_ = is_paused; }
  DigestCache& cache() { return *cache_; }

 private:
  Errands& errands_;
  std::shared_ptr<DigestCache> cache_;
  std::shared_ptr<CodeFile> vdso_;
  std::map<FileKey, std::shared_ptr<CodeFile>> files_;
  // The searches that are out: when each began, and on which device.
  std::multiset<std::pair<std::uint64_t, std::uint64_t>> searches_;
  bool is_paused_ = false;
};

}  // namespace stallprof::fleet
