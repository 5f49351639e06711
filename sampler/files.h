// Which file each descriptor refers to. The kernel is asked when a descriptor is opened or first
// used, and the answer is kept until a hook sees it closed or replaced. Lock-free, and safe in a
// handler of the program's and in a child of vfork.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "recording/call_records.h"

namespace stallprof::sampler {

struct File {
  std::int32_t object = recording::kNoObject;  // None past the limit on names.
  // It holds data or is a standard stream, so its I/O is worth a row even inside another call. The
  // pipes, sockets and files of /proc that a runtime works with are not.
  bool is_notable = false;
};

// These three give nothing if the descriptor is not open or the thread is not being sampled.
std::optional<File> FileOf(int descriptor);
std::optional<File> FileOfNew(int descriptor);
std::optional<File> FileOfConnected(int descriptor, const sockaddr* peer, socklen_t peer_bytes);

// Nothing also if the descriptor has not been used.
std::optional<File> KnownFileOf(int descriptor);

// Stands for all the files that could not be opened.
File UnopenedFile();

// A connection takes the name of the address that was listened on.
void NameAccepted(int descriptor, int listener);

void ForgetDescriptor(int descriptor);
void ForgetDescriptors(unsigned first, unsigned last);

// In the child of a fork, whose recording has no names yet.
void ForgetParentFiles();

}  // namespace stallprof::sampler
