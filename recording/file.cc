#include "recording/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>
#include <utility>

#include "recording/packing.h"

namespace stallprof::recording {
namespace {

struct FileHeader {
  std::array<char, 12> magic;
  std::uint32_t version;
};
constexpr FileHeader kFileHeader{kFileMagic, kFormatVersion};

struct ChunkHeader {
  std::uint32_t stored_bytes;
  std::uint32_t packed_bytes;
  std::uint64_t checksum;
};

// Seeded with the length, so that the sum covers the chunk's header too.
std::uint64_t Checksum(std::string_view stored, std::uint32_t packed_bytes) {
  return XXH3_64bits_withSeed(stored.data(), stored.size(), packed_bytes);
}

absl::Status WriteError(const std::filesystem::path& path, int error) {
  return {error == EEXIST ? absl::StatusCode::kAlreadyExists : absl::StatusCode::kUnavailable,
          fmt::format("cannot write {}: {}", path.string(), std::strerror(error))};
}

// Writes at `offset` and closes. Returns 0, or an errno value after cutting the file back.
int WriteAndClose(int descriptor, std::string_view bytes, std::uint64_t offset) {
  int error = 0;
  for (std::size_t done = 0; done < bytes.size() && error == 0;) {
    const ssize_t wrote = pwrite(descriptor, bytes.data() + done, bytes.size() - done,
                                 static_cast<off_t>(offset + done));
    if (wrote > 0) {
      done += wrote;
    } else if (wrote == 0 || errno != EINTR) {
      error = wrote == 0 ? ENOSPC : errno;
    }
  }
  if (error != 0) {
    [[maybe_unused]] const int cut = ftruncate(descriptor, static_cast<off_t>(offset));
  }
  // Network file systems report a full disk only here.
  if (close(descriptor) != 0 && error == 0 && errno != EINTR) error = errno;
  return error;
}

}  // namespace

void AppendRecord(std::string& chunk, RecordType type, std::string_view body,
                  std::string_view tail) {
  const std::size_t bytes = PadToWord(sizeof(RecordHeader) + body.size() + tail.size());
  const std::size_t end = chunk.size() + bytes;
  chunk.append(BytesOf(RecordHeader{type, static_cast<std::uint32_t>(bytes)}));
  chunk.append(body).append(tail).resize(end);
}

FileWriter::FileWriter(std::filesystem::path path)
    : path_(std::move(path)), bytes_(sizeof kFileHeader) {}

absl::StatusOr<FileWriter> FileWriter::Create(const std::filesystem::path& path,
                                              std::size_t reserved_bytes) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) return WriteError(path, errno);
  if (reserved_bytes > 0) {
    fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(reserved_bytes));
  }
  if (const int error = WriteAndClose(descriptor, BytesOf(kFileHeader), 0)) {
    unlink(path.c_str());
    return WriteError(path, error);
  }
  return FileWriter(path);
}

absl::Status FileWriter::Append(std::string_view records) {
  if (records.size() > kMaxChunkBytes) return WriteError(path_, EFBIG);
  const std::string packed = Pack(records);
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  std::string chunk(sizeof(ChunkHeader) + ZSTD_compressBound(packed.size()), '\0');
  char* const stored = chunk.data() + sizeof(ChunkHeader);
  const std::size_t stored_bytes =
      ZSTD_compressCCtx(context.get(), stored, chunk.size() - sizeof(ChunkHeader), packed.data(),
                        packed.size(), /*compressionLevel=*/3);
  if (ZSTD_isError(stored_bytes) != 0) return WriteError(path_, ENOMEM);

  const auto packed_bytes = static_cast<std::uint32_t>(packed.size());
  const ChunkHeader header{static_cast<std::uint32_t>(stored_bytes), packed_bytes,
                           Checksum({stored, stored_bytes}, packed_bytes)};
  std::memcpy(chunk.data(), &header, sizeof header);
  chunk.resize(sizeof header + stored_bytes);

  const int descriptor = open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
  if (descriptor < 0) return WriteError(path_, errno);
  if (const int error = WriteAndClose(descriptor, chunk, bytes_)) return WriteError(path_, error);
  bytes_ += chunk.size();
  return absl::OkStatus();
}

absl::StatusOr<FileEnd> ReadChunks(const std::filesystem::path& path,
                                   absl::FunctionRef<bool(std::string_view)> visit,
                                   std::string* kept) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    return absl::PermissionDeniedError(
        fmt::format("cannot read {}: {}.\nRecordings are private to the user who made them; ask "
                    "for the run's profile.db instead.",
                    path.string(), std::strerror(errno)));
  }
  std::string_view known = kept == nullptr ? std::string_view() : *kept;
  if (!known.empty()) file.seekg(std::ssize(known));
  std::string fresh;  // Since the last whole chunk.
  const auto read = [&](void* to, std::size_t bytes) {
    if (!known.empty()) {
      known.remove_prefix(known.copy(static_cast<char*>(to), bytes));
      return true;
    }
    if (!file.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))) return false;
    if (kept != nullptr) fresh.append(static_cast<const char*>(to), bytes);
    return true;
  };

  FileHeader header{};
  if (!read(&header, sizeof header)) return FileEnd::kTorn;
  if (header.magic != kFileHeader.magic) return FileEnd::kDamaged;
  if (header.version > kFormatVersion) {
    return absl::FailedPreconditionError(
        fmt::format("{} has recording format {}, and this stallprof reads up to {}.\nOpen it with "
                    "a newer stallprof.",
                    path.string(), header.version, kFormatVersion));
  }

  std::string stored;
  std::string packed;
  std::string records;
  while (!known.empty() || file.peek() != std::ifstream::traits_type::eof()) {
    ChunkHeader chunk{};
    if (!read(&chunk, sizeof chunk)) return FileEnd::kTorn;
    if (chunk.packed_bytes > kMaxChunkBytes + 1 ||
        chunk.stored_bytes > ZSTD_compressBound(chunk.packed_bytes)) {
      return FileEnd::kDamaged;
    }
    stored.resize(chunk.stored_bytes);
    if (!read(stored.data(), stored.size())) return FileEnd::kTorn;
    if (Checksum(stored, chunk.packed_bytes) != chunk.checksum) return FileEnd::kDamaged;
    if (!fresh.empty()) kept->append(std::exchange(fresh, {}));
    packed.resize(chunk.packed_bytes);
    if (ZSTD_decompress(packed.data(), packed.size(), stored.data(), stored.size()) !=
        packed.size()) {
      return FileEnd::kDamaged;
    }
    const bool is_packed = header.version >= 2;
    if (is_packed && !Unpack(packed, kMaxChunkBytes, records)) return FileEnd::kDamaged;
    if (!visit(is_packed ? records : packed)) break;
  }
  return FileEnd::kWhole;
}

bool ForEachRecord(std::string_view records,
                   absl::FunctionRef<void(RecordType, std::string_view)> visit) {
  while (records.size() >= sizeof(RecordHeader)) {
    RecordHeader header{};
    std::memcpy(&header, records.data(), sizeof header);
    if (header.bytes < sizeof header || header.bytes > records.size() || header.bytes % 8 != 0) {
      return false;
    }
    visit(header.type, records.substr(sizeof header, header.bytes - sizeof header));
    records.remove_prefix(header.bytes);
  }
  return records.empty();
}

}  // namespace stallprof::recording
