#include "collect/perf_data/input.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "os/environment.h"
#include "os/files.h"

namespace stallprof::collect::perf_data {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{256} * 1024;
constexpr int kPatienceMs = 200;

absl::Status Unreadable(int error) {
  return absl::UnavailableError(fmt::format(
      "{}.\n{}", std::strerror(error),
      error == EACCES ? "perf lets only the user who recorded it read it: ask them for a copy."
                      : "Name a file that `perf record` wrote, or - for standard input."));
}

}  // namespace

Input::Input(const std::string& path, KeepGoing keep_going)
    : keep_going_(std::move(keep_going)),
      descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)),
      buffer_(kBufferBytes) {
  struct stat file {};
  if (descriptor_ < 0 || fstat(descriptor_, &file) != 0) {
    status_ = Unreadable(errno);
  } else if (S_ISDIR(file.st_mode)) {
    status_ = absl::UnimplementedError(
        "it is a directory, as `perf record --threads` or --kcore writes.\nRecord without "
        "--threads; after --kcore, name the file `data` inside it.");
  } else if (isatty(descriptor_) != 0) {
    status_ = absl::InvalidArgumentError(
        "it is a terminal.\nName a file, or use: perf record -o - PROGRAM | stallprof import -");
  } else if (S_ISREG(file.st_mode)) {
    file_bytes_ = file.st_size;
    modified_ns_ = os::ModifiedNs(file);
  }
}

Input::~Input() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::size_t Input::Read(char* to, std::size_t count, std::uint64_t offset) {
  if (file_bytes_ && offset >= *file_bytes_) return 0;
  std::optional<double> done;
  if (file_bytes_) done = static_cast<double>(offset_) / static_cast<double>(*file_bytes_);
  while (status_.ok()) {
    pollfd readable{descriptor_, POLLIN, 0};
    const bool is_ready = file_bytes_ || poll(&readable, 1, kPatienceMs) > 0;
    if (!keep_going_(done)) {
      status_ = absl::CancelledError("it was interrupted.\nNothing was kept.");
      break;
    }
    if (!is_ready) continue;
    const ssize_t got = file_bytes_ ? pread(descriptor_, to, count, static_cast<off_t>(offset))
                                    : read(descriptor_, to, count);
    if (got >= 0) return got;
    if (errno != EINTR && errno != EAGAIN) status_ = Unreadable(errno);
  }
  return 0;
}

std::string_view Input::Peek(std::size_t count) {
  if (unread_.size() < count) {
    std::size_t held = unread_.size();
    if (held > 0) std::memmove(buffer_.data(), unread_.data(), held);
    for (std::size_t got = 1; held < count && got > 0; held += got) {
      got = Read(buffer_.data() + held, buffer_.size() - held, offset_ + held);
    }
    unread_ = {buffer_.data(), held};
  }
  return unread_.substr(0, count);
}

bool Input::Skip(std::uint64_t count) {
  if (file_bytes_ && count > unread_.size()) {
    const std::uint64_t left = *file_bytes_ - std::min(offset_, *file_bytes_);
    Seek(offset_ + std::min(count, left));
    return count <= left;
  }
  while (count > 0 && !Peek(1).empty()) {
    const std::size_t step = std::min<std::uint64_t>(count, unread_.size());
    unread_.remove_prefix(step);
    offset_ += step;
    count -= step;
  }
  return count == 0;
}

void Input::MakeSeekable() {
  if (file_bytes_) return;
  const std::string directory = os::TemporaryRoot();
  std::string name = directory + "/stallprof-XXXXXX";
  os::Descriptor copy(mkostemp(name.data(), O_CLOEXEC));
  bool copied = copy.is_open() && unlink(name.c_str()) == 0;
  while (copied && !Peek(1).empty()) copied = copy.WriteAll(unread_) && Skip(unread_.size());
  if (!copied) {
    status_ = absl::UnavailableError(
        fmt::format("it cannot be copied to {}: {}.\nName the file itself, or set TMPDIR.",
                    directory, std::strerror(errno)));
  }
  close(std::exchange(descriptor_, copy.Release()));
  file_bytes_ = offset_;
  Seek(0);
}

std::string Input::ReadAt(std::uint64_t offset, std::uint64_t count) {
  const std::uint64_t end = file_bytes_.value_or(0);
  std::string bytes(std::min(count, end - std::min(offset, end)), '\0');
  std::size_t held = 0;
  for (std::size_t got = 1; held < bytes.size() && got > 0; held += got) {
    got = Read(bytes.data() + held, bytes.size() - held, offset + held);
  }
  bytes.resize(held);
  return bytes;
}

void Input::Seek(std::uint64_t offset) {
  offset_ = offset;
  unread_ = {};
}

}  // namespace stallprof::collect::perf_data
