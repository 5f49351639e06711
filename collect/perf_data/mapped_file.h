// The files that recorded processes had mapped, and their copies on this machine.
#pragma once

#include <absl/container/node_hash_map.h>
#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "binary/elf_file.h"
#include "binary/go_frames.h"
#include "collect/perf_data/description.h"
#include "os/files.h"

namespace stallprof::collect::perf_data {

// The very build that ran.
struct LocalBinary {
  std::unique_ptr<binary::ElfFile> elf;
  int machine;
  std::vector<binary::Segment> segments;  // Never empty.
  std::optional<binary::UnwindIndex> unwind_index;
  std::unique_ptr<binary::GoFrames> go_frames;
  std::uint64_t file_bytes = 0;
  std::uint64_t modified_ns = 0;
  std::string copy_path;  // Where the profile's builder finds it, if not at its own path.

  // Null if `elf` is, or has nothing to load.
  static std::unique_ptr<LocalBinary> Of(std::unique_ptr<binary::ElfFile> elf);
};

struct MappedFile {
  std::string path;      // Or the kernel's name for memory with no file, as in [heap].
  std::string build_id;  // Its bytes, once they are known.
  std::uint64_t inode = 0;
  std::optional<std::unique_ptr<LocalBinary>> local;  // Looked for on first use.
  std::uint64_t frames = 0;                           // In the call paths so far.

  bool IsVdso() const { return path == "[vdso]"; }
  bool IsStack() const { return path == "[stack]"; }
  bool MayBeBinary() const { return path.starts_with('/') || IsVdso(); }
  // An overlay file system adds high bits to the inode number that the kernel's record has.
  bool HasInodeOf(const struct stat& status) const {
    return ((inode ^ status.st_ino) & 0xffffffff) == 0;
  }
  // For reading, if `way` leads to this very file. A FIFO or a device that a user has put in its
  // place is never opened, even if it is swapped in meanwhile.
  os::Descriptor OpenAt(const std::string& way, struct stat& status) const;
};

// The link that the loader will have opened: libz.so.1 for libz.so.1.2.13.
std::string WithoutMinorVersion(const std::string& path);

class MappedFiles {
 public:
  // `recorded_ns` is a time of day by which the recording was over, if one is known.
  MappedFiles(const Description& description, std::optional<std::uint64_t> recorded_ns)
      : description_(description), recorded_ns_(recorded_ns) {}
  virtual ~MappedFiles() = default;

  // The result never moves.
  MappedFile& Add(std::string_view path, std::string_view build_id, std::uint64_t inode);
  // What stands for `file` where a thread has mapped it as code. A live one can be asked.
  virtual MappedFile& AsCodeOf(std::uint32_t /*tid*/, binary::AddressRange /*range*/,
                               MappedFile& file) {
    return file;
  }

  // Null unless this machine has that build. In a pipe, a file's build ID comes after its mapping
  // and before its first sample, so this is not to be called earlier.
  const LocalBinary* BinaryOf(MappedFile& file);

  // The paths of the binaries that hold frames and were not found, those with most frames first.
  std::vector<std::string> Missing() const;
  std::size_t size() const { return files_.size(); }

 private:
  std::unique_ptr<LocalBinary> Find(MappedFile& file);

  const Description& description_;
  std::optional<std::uint64_t> recorded_ns_;
  bool matched_an_inode_ = false;
  absl::node_hash_map<std::tuple<std::string, std::string, std::uint64_t>, MappedFile> files_;
};

}  // namespace stallprof::collect::perf_data
