#include "fleet/agent/code_files.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "collect/clocks.h"
#include "collect/perf_data/mapped_file.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

// A file can be rewritten in place, so a later mapping of it is checked anew. Packages replace
// theirs, which changes the key.
constexpr std::uint64_t kTrustedNs = 5'000'000'000;
constexpr std::uint64_t kRetryNs = 60'000'000'000;
// A search that takes this long makes way for others, and holds up those on its own device.
constexpr std::uint64_t kStuckNs = 5'000'000'000;
constexpr std::ptrdiff_t kSearchesAtOnce = 2;

std::shared_ptr<const Digest> Search(DigestCache& cache, const FileKey& key,
                                     const std::vector<int>& pids, unsigned uid) {
  std::vector<std::string> ways;
  for (const int pid : pids) {
    ways.push_back(fmt::format("/proc/{}/root{}", pid, key.path));
    ways.push_back(fmt::format("/proc/{}/exe", pid));
  }
  ways.push_back(key.path);
  for (const std::string& way : ways) {
    struct stat status {};
    const os::Descriptor file =
        collect::perf_data::MappedFile{.inode = key.inode}.OpenAt(way, status);
    if (file.is_open()) return cache.Of(file, status, uid);
  }
  return nullptr;
}

std::shared_ptr<CodeFile> Vdso() {
  auto vdso = std::make_shared<CodeFile>(CodeFile{{"[vdso]"}, "linux-vdso.so.1"});
  if (std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::OpenVdso()) {
    const auto bytes =
        std::make_shared<std::string>(Digest::Make(*binary::Binary::Of(std::move(elf), "/")));
    vdso->digest =
        Digest::Of({reinterpret_cast<const std::uint8_t*>(bytes->data()), bytes->size()}, bytes);
  }
  return vdso;
}

}  // namespace

CodeFiles::CodeFiles(Errands& errands, const std::filesystem::path& cache_directory)
    : errands_(errands), cache_(std::make_shared<DigestCache>(cache_directory)), vdso_(Vdso()) {}

std::shared_ptr<CodeFile> CodeFiles::Find(FileKey key, std::uint64_t now_ns) {
  if (key.path == "[vdso]") return vdso_;
  if (!key.path.starts_with('/') || key.inode == 0) return nullptr;
  key.path = std::string(absl::StripSuffix(key.path, " (deleted)"));
  std::shared_ptr<CodeFile>& file = files_[key];
  const bool is_packaged = file != nullptr && file->digest != nullptr && key.generation != 0 &&
                           key.path.starts_with("/usr/");
  if (file == nullptr ||
      (!is_packaged && file->sought_ns && now_ns > *file->sought_ns + kTrustedNs)) {
    const std::string name = std::filesystem::path(key.path).filename();
    file = std::make_shared<CodeFile>(CodeFile{key, collect::perf_data::WithoutMinorVersion(name)});
  }
  return file;
}

bool CodeFiles::Settle(const std::shared_ptr<CodeFile>& file, const std::vector<int>& pids,
                       unsigned uid, std::uint64_t now_ns) {
  if (file->digest != nullptr || file == vdso_ ||
      (file->sought_ns && now_ns < *file->sought_ns + kRetryNs))
    return true;
  const auto is_stuck = [now_ns](const auto& search) { return search.first + kStuckNs < now_ns; };
  const auto holds_it_up = [&](const auto& search) {
    return is_stuck(search) && search.second == file->key.device;
  };
  if (std::ranges::count_if(searches_, holds_it_up) >= kSearchesAtOnce) return true;
  if (file->is_sought || is_paused_) return !file->is_sought;
  if (std::ssize(searches_) - std::ranges::count_if(searches_, is_stuck) >= kSearchesAtOnce)
    return false;
  const std::pair search(now_ns, file->key.device);
  file->is_sought =
      errands_.Start([this, file, search, pids, uid, key = file->key, cache = cache_] {
        return [this, file, search, digest = Search(*cache, key, pids, uid)] {
          searches_.erase(searches_.find(search));
          file->digest = digest;
          file->sought_ns = collect::MonotonicNow();
          file->is_sought = false;
        };
      });
  if (file->is_sought) searches_.insert(search);
  return false;
}

void CodeFiles::Forget() {
  std::erase_if(files_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

}  // namespace stallprof::fleet
