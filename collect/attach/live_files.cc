#include "collect/attach/live_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "os/files.h"

namespace stallprof::collect::attach {
namespace {

namespace fs = std::filesystem;
using perf_data::LocalBinary;
using perf_data::MappedFile;

// Only a privileged user may follow map_files.
os::Descriptor OpenMapped(std::uint32_t tid, binary::AddressRange range, const MappedFile& file,
                          struct stat& status) {
  for (const std::string& way :
       {fmt::format("/proc/{}/root{}", tid, file.path), fmt::format("/proc/{}/exe", tid),
        fmt::format("/proc/{}/map_files/{:x}-{:x}", tid, range.start, range.end), file.path}) {
    if (os::Descriptor found = file.OpenAt(way, status); found.is_open()) return found;
  }
  return os::Descriptor();
}

bool IsAt(const std::string& path, const struct stat& file) {
  struct stat there {};
  return stat(path.c_str(), &there) == 0 && there.st_dev == file.st_dev &&
         there.st_ino == file.st_ino;
}

// The kernel gives the file's own name, where `run` shows the loader's.
std::string AsLoaded(const std::string& path, const struct stat& file) {
  const std::string link = perf_data::WithoutMinorVersion(path);
  return IsAt(link, file) ? link : path;
}

// With the original's time of change, which identifies a file that has no build ID.
absl::Status Copy(const LocalBinary& binary) {
  std::error_code ignored;
  fs::create_directories(fs::path(binary.copy_path).parent_path(), ignored);
  const os::Descriptor copy(
      open(binary.copy_path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  const std::span<const std::uint8_t> whole = binary.elf->WholeFile();
  if (copy.is_open() &&
      copy.WriteAll({reinterpret_cast<const char*>(whole.data()), whole.size()})) {
    const timespec modified{static_cast<time_t>(binary.modified_ns / 1'000'000'000),
                            static_cast<long>(binary.modified_ns % 1'000'000'000)};
    futimens(copy.get(), std::array{modified, modified}.data());
    return absl::OkStatus();
  }
  const int error = errno;
  fs::remove(binary.copy_path, ignored);
  return absl::UnavailableError(
      fmt::format("cannot write {}: {}", binary.copy_path, std::strerror(error)));
}

}  // namespace

MappedFile& LiveFiles::AsCodeOf(std::uint32_t tid, binary::AddressRange range, MappedFile& file) {
  if (file.IsVdso()) return file;
  file.local = nullptr;  // It stands for the file only where that cannot be found.
  struct stat status {};
  os::Descriptor opened = OpenMapped(tid, range, file, status);
  if (!opened.is_open()) return file;
  const std::uint64_t modified_ns = os::ModifiedNs(status);
  const std::tuple key(file.path, status.st_dev, status.st_ino, status.st_size, modified_ns);
  if (const auto known = binaries_.find(key); known != binaries_.end()) return known->second;

  std::unique_ptr<LocalBinary> local =
      LocalBinary::Of(binary::ElfFile::FromDescriptor(opened.Release()));
  if (local == nullptr) return file;
  local->file_bytes = status.st_size;
  local->modified_ns = modified_ns;
  MappedFile& found = binaries_[key];
  if (!IsAt(file.path, status)) {
    local->copy_path = copies_ / std::to_string(++copy_count_) / fs::path(file.path).filename();
    uncopied_.push_back(&found);
  }
  found = {AsLoaded(file.path, status), local->elf->BuildIdBytes(), file.inode};
  found.local = std::move(local);
  return found;
}

absl::Status LiveFiles::CopyUsed() {
  absl::Status status;
  std::erase_if(uncopied_, [&status](const MappedFile* file) {
    if (file->frames != 0) status.Update(Copy(**file->local));
    return file->frames != 0;
  });
  return status;
}

}  // namespace stallprof::collect::attach
