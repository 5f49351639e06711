#include "simulate/connection.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "simulate/image/player.h"

namespace stallprof::simulate {
namespace {

struct Packet {
  std::int64_t word = 0;
  int descriptor = -1;
};

// Nothing at the end. If the tool ends with answers unread, that shows as an error before the rest.
std::optional<Packet> Receive(int socket) {
  Packet packet;
  iovec part{&packet.word, sizeof packet.word};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  ssize_t bytes = 0;
  do {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    bytes = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  } while (bytes < 0 && (errno == EINTR || errno == ECONNRESET));
  if (bytes != sizeof packet.word) return std::nullopt;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
    std::memcpy(&packet.descriptor, CMSG_DATA(rights), sizeof packet.descriptor);
  }
  return packet;
}

const std::uint64_t* MapRing(int descriptor) {
  void* ring = mmap(nullptr, kRingBytes, PROT_READ, MAP_SHARED, descriptor, 0);
  close(descriptor);
  return ring == MAP_FAILED ? nullptr : static_cast<const std::uint64_t*>(ring);
}

// False if the stream made no sense.
bool Serve(int socket, Image& image) {
  Player player(image);
  const std::uint64_t* ring = nullptr;
  std::size_t next_chunk = 0;
  std::vector<std::uint64_t> answers;
  while (const std::optional<Packet> packet = Receive(socket)) {
    if (packet->word == kForkWord) {
      std::fflush(nullptr);
      const pid_t child = fork();
      if (child < 0) image.board.Warn("a child process is not counted.\nCheck `ulimit -u`.");
      close(child == 0 ? std::exchange(socket, packet->descriptor) : packet->descriptor);
      if (child == 0) image.Abandon();
    } else if (packet->word == kRingWord) {
      if (ring != nullptr) munmap(const_cast<std::uint64_t*>(ring), kRingBytes);
      ring = MapRing(packet->descriptor);
      next_chunk = 0;
    } else {
      if (ring == nullptr || packet->word < 0 || packet->word > kChunkWords ||
          !player.Play({ring + next_chunk++ % kRingChunks * kChunkWords,
                        static_cast<std::size_t>(packet->word)},
                       answers)) {
        close(socket);
        return false;
      }
      answers.push_back(kChunkDone);
      for (const std::uint64_t word : answers) send(socket, &word, sizeof word, MSG_NOSIGNAL);
      answers.clear();
      image.SaveIfDue();
    }
  }
  return true;
}

}  // namespace

void BeSimulator(int socket, const Plan& plan, Board& board,
                 const std::filesystem::path& launch_path) {
  std::signal(SIGCHLD, SIG_IGN);
  Image image(plan, board, launch_path);
  const bool is_whole = Serve(socket, image);
  ++board.finishing;
  image.Finish(is_whole);
  for (void* library : plan.libraries) dlclose(library);
  std::fflush(nullptr);
  --board.finishing;
  _exit(0);
}

}  // namespace stallprof::simulate
