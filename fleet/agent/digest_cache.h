// The digests on disk, by build ID. Errands call it, several at once.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "fleet/agent/digest.h"
#include "os/files.h"

namespace stallprof::fleet {

class DigestCache {
 public:
  struct Figures {
    std::int64_t made = 0;
    std::int64_t failed = 0;
  };

  explicit DigestCache(std::filesystem::path directory);

  // Null if the file is no binary that can be read. Anyone can forge a build ID, so a file that is
  // not root's counts only for the user who runs it.
  std::shared_ptr<const Digest> Of(const os::Descriptor& binary, const struct stat& status,
                                   unsigned uid);

  void ReleaseMemory();
  Figures figures() const;

 private:
  std::string Make(const os::Descriptor& binary, const std::string& identity,
                   const std::string& suffix);
  std::shared_ptr<const Digest> Load(const std::string& name);
  void Prune();

  const std::filesystem::path directory_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> names_;  // By a file's identity; empty for one that failed.
  std::map<std::string, std::weak_ptr<const Digest>> loaded_;
  Figures figures_;
};

}  // namespace stallprof::fleet
