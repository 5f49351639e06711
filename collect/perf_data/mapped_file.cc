#include "collect/perf_data/mapped_file.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <map>

#include "binary/binary.h"
#include "recording/launch.h"

namespace stallprof::collect::perf_data {
namespace {

std::string_view PlainPath(std::string_view path) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  const bool is_anonymous =
      path.empty() || path == "//anon" || path == "/dev/zero" || path.starts_with("/anon_hugepage");
  return is_anonymous ? "[anonymous]" : path.substr(0, PATH_MAX);
}

}  // namespace

std::unique_ptr<LocalBinary> LocalBinary::Of(std::unique_ptr<binary::ElfFile> elf) {
  if (elf == nullptr) return nullptr;
  auto local = std::make_unique<LocalBinary>();
  local->segments = elf->Segments();
  if (local->segments.empty()) return nullptr;
  local->machine = elf->machine();
  local->unwind_index = elf->FindUnwindIndex();
  local->go_frames = binary::GoFrames::Open(*elf);
  local->elf = std::move(elf);
  return local;
}

os::Descriptor MappedFile::OpenAt(const std::string& way, struct stat& status) const {
  const os::Descriptor place(open(way.c_str(), O_PATH | O_CLOEXEC));
  if (!place.is_open() || fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      !HasInodeOf(status)) {
    return os::Descriptor();
  }
  const std::string link = "/proc/self/fd/" + std::to_string(place.get());
  return os::Descriptor(open(link.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::string WithoutMinorVersion(const std::string& path) {
  constexpr std::string_view kVersioned = ".so.";
  const std::size_t version = path.rfind(kVersioned);
  if (version == std::string::npos || path.find('/', version) != std::string::npos) return path;
  return path.substr(0, path.find('.', version + kVersioned.size()));
}

MappedFile& MappedFiles::Add(std::string_view path, std::string_view build_id,
                             std::uint64_t inode) {
  const std::string plain(PlainPath(path));
  if (!plain.starts_with('/')) inode = 0;
  const auto [known, is_new] = files_.try_emplace({plain, std::string(build_id), inode});
  if (is_new) known->second = {plain, std::string(build_id), inode};
  return known->second;
}

std::unique_ptr<LocalBinary> MappedFiles::Find(MappedFile& file) {
  const auto listed = description_.build_ids.find(file.path);
  if (file.build_id.empty() && listed != description_.build_ids.end()) {
    file.build_id = listed->second;
  }
  std::unique_ptr<binary::ElfFile> elf;
  std::uint64_t file_bytes = 0;
  std::uint64_t modified_ns = 0;
  if (!file.build_id.empty()) {
    elf =
        binary::FindBuild({file.path, absl::BytesToHexString(file.build_id), 0, 0, file.IsVdso()});
  } else if (file.IsVdso()) {
    const bool is_here =
        description_.host.empty() ? matched_an_inode_ : description_.host == recording::HostName();
    if (is_here) elf = binary::ElfFile::OpenVdso();
  } else if (struct stat status{}; stat(file.path.c_str(), &status) == 0) {
    file_bytes = status.st_size;
    modified_ns = os::ModifiedNs(status);
    const bool is_same =
        file.inode != 0 ? file.HasInodeOf(status) : description_.host == recording::HostName();
    if (is_same && (!recorded_ns_ || modified_ns <= *recorded_ns_)) {
      elf = binary::ElfFile::Open(file.path);
      matched_an_inode_ |= file.inode != 0;
    }
  }
  std::unique_ptr<LocalBinary> local = LocalBinary::Of(std::move(elf));
  if (local == nullptr) return nullptr;
  local->file_bytes = file_bytes;
  local->modified_ns = modified_ns;
  file.build_id = local->elf->BuildIdBytes();
  return local;
}

const LocalBinary* MappedFiles::BinaryOf(MappedFile& file) {
  if (!file.local) file.local = Find(file);
  return file.local->get();
}

std::vector<std::string> MappedFiles::Missing() const {
  std::map<std::string, std::uint64_t> frames;
  for (const auto& [key, file] : files_) {
    const bool is_missing = file.local && *file.local == nullptr && !file.IsVdso();
    if (is_missing && file.frames > 0) frames[file.path] += file.frames;
  }
  std::vector<std::string> paths;
  paths.reserve(frames.size());
  for (const auto& [path, count] : frames) paths.push_back(path);
  std::ranges::stable_sort(paths, std::greater(),
                           [&frames](const std::string& path) { return frames.at(path); });
  return paths;
}

}  // namespace stallprof::collect::perf_data
