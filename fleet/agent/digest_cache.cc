#include "fleet/agent/digest_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/perf_data/mapped_file.h"
#include "fleet/agent/digester.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMostCachedBytes = std::uintmax_t{1} << 30;
constexpr std::size_t kMostKnownFiles = 20'000;

}  // namespace

DigestCache::DigestCache(fs::path directory) : directory_(std::move(directory)) { Prune(); }

// Those that were last used longest ago go first.
void DigestCache::Prune() {
  std::multimap<fs::file_time_type, std::pair<fs::path, std::uintmax_t>, std::greater<>> files;
  std::error_code error;
  for (fs::directory_iterator entry(directory_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    const std::uintmax_t bytes = entry->file_size(gone);
    if (!gone) files.emplace(entry->last_write_time(gone), std::pair(entry->path(), bytes));
  }
  std::uintmax_t bytes = 0;
  std::size_t count = 0;
  for (const auto& [time, file] : files) {
    if ((bytes += file.second) > kMostCachedBytes || ++count > kMostKnownFiles)
      fs::remove(file.first, error);
  }
}

std::shared_ptr<const Digest> DigestCache::Load(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (std::shared_ptr<const Digest> digest = loaded_[name].lock()) return digest;
  std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
  const os::Descriptor file(open((directory_ / name).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file.is_open() || fstat(file.get(), &status) != 0) return nullptr;
  futimens(file.get(), nullptr);
  const auto bytes = static_cast<std::size_t>(status.st_size);
  void* memory = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return nullptr;
  std::shared_ptr<const Digest> digest =
      Digest::Of({static_cast<const std::uint8_t*>(memory), bytes},
                 {memory, [bytes](void* at) { munmap(at, bytes); }});
  loaded_[name] = digest;
  return digest;
}

std::string DigestCache::Make(const os::Descriptor& binary, const std::string& identity,
                              const std::string& suffix) {
  std::string name;
  std::string partial = directory_ / "partial-XXXXXX";
  bool is_new = false;
  bool is_made = RunDigester(binary, [&](const std::string& build_id) {
    name = (build_id.empty() ? identity : build_id) + suffix;
    is_new = Load(name) == nullptr;
    return os::Descriptor(is_new ? mkostemp(partial.data(), O_CLOEXEC) : -1);
  });
  if (is_new) {
    is_made = is_made && rename(partial.c_str(), (directory_ / name).c_str()) == 0 &&
              Load(name) != nullptr;
    if (!is_made) unlink(partial.c_str());
    Prune();
  }
  const std::lock_guard lock(mutex_);
  figures_.made += is_made && is_new ? 1 : 0;
  figures_.failed += is_made ? 0 : 1;
  if (names_.size() >= kMostKnownFiles) names_.clear();
  return names_[identity + suffix] = is_made ? name : "";
}

std::shared_ptr<const Digest> DigestCache::Of(const os::Descriptor& binary,
                                              const struct stat& status, unsigned uid) {
  const std::string identity = fmt::format("file-{:x}-{:x}-{:x}-{:x}", status.st_dev, status.st_ino,
                                           status.st_size, os::ModifiedNs(status));
  const std::string suffix = fmt::format(".{}", status.st_uid == 0 ? 0 : uid);
  std::unique_lock lock(mutex_);
  const auto known = names_.find(identity + suffix);
  std::optional<std::string> name =
      known == names_.end() ? std::nullopt : std::optional(known->second);
  lock.unlock();
  if (name == "") return nullptr;
  if (std::shared_ptr<const Digest> digest = name ? Load(*name) : nullptr) return digest;
  name = Make(binary, identity, suffix);
  return name->empty() ? nullptr : Load(*name);
}

void DigestCache::ReleaseMemory() {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, loaded] : loaded_) {
    if (const std::shared_ptr<const Digest> digest = loaded.lock()) {
      madvise(const_cast<std::uint8_t*>(digest->bytes().data()), digest->bytes().size(),
              MADV_DONTNEED);
    }
  }
}

DigestCache::Figures DigestCache::figures() const {
  const std::lock_guard lock(mutex_);
  return figures_;
}

}  // namespace stallprof::fleet
