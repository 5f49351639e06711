// Asks the kernel what a descriptor refers to. Safe in a handler of the program's.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <string_view>

namespace stallprof::sampler {

// A path, or else a description in angle brackets such as "<pipe>" or "<tcp 127.0.0.1:80>".
class FileName {
 public:
  // Empty if the descriptor is not open.
  explicit FileName(int descriptor);
  // Of a socket that is being connected to `peer`.
  FileName(int descriptor, const sockaddr* peer, socklen_t peer_bytes);
  ~FileName();
  FileName(const FileName&) = delete;
  FileName& operator=(const FileName&) = delete;

  std::string_view text() const { return text_; }

 private:
  std::string_view ReadLink(int descriptor);
  char* AppendSocket(char* to, int descriptor);
  char* Start(int descriptor);
  void Finish(char* end);

  std::string_view text_;
  std::array<char, 256> short_;  // The stack may be a small one for signals.
  char* long_ = nullptr;         // Mapped, for a path that does not fit.
};

}  // namespace stallprof::sampler
