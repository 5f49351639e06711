#include "sampler/file_names.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <climits>
#include <cstring>

#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

union Address {
  sa_family_t family;
  sockaddr_in ip4;
  sockaddr_in6 ip6;
  sockaddr_un local;
};

char* AppendIp4(char* to, const void* address) {
  for (std::size_t i = 0; i < 4; ++i) {
    to = AppendText(to, i == 0 ? "" : ".");
    to = AppendNumber(to, static_cast<const unsigned char*>(address)[i], 10);
  }
  return to;
}

// The first run of zeros is left out.
char* AppendIp6(char* to, const in6_addr& address) {
  if (IN6_IS_ADDR_V4MAPPED(&address)) return AppendIp4(to, &address.s6_addr[12]);
  const auto group = [&address](int i) { return __builtin_bswap16(address.s6_addr16[i]); };
  to = AppendText(to, "[");
  bool has_gap = false;
  for (int i = 0; i < 8; ++i) {
    if (group(i) == 0 && !has_gap) {
      while (i < 7 && group(i + 1) == 0) ++i;
      to = AppendText(to, "::");
      has_gap = true;
    } else {
      to = AppendNumber(AppendText(to, to[-1] == '[' || to[-1] == ':' ? "" : ":"), group(i), 16);
    }
  }
  return AppendText(to, "]");
}

char* AppendUnix(char* to, const sockaddr_un& address) {
  const bool is_abstract = address.sun_path[0] == '\0';
  if (is_abstract && address.sun_path[1] == '\0') return AppendText(to, "unix socket");
  to = AppendText(to, is_abstract ? "unix @" : "unix ");
  for (std::size_t i = is_abstract; i < sizeof address.sun_path && address.sun_path[i] != 0; ++i) {
    *to++ = address.sun_path[i];
  }
  return to;
}

char* AppendAddress(char* to, int descriptor, const Address& address) {
  if (address.family == AF_UNIX) return AppendUnix(to, address.local);
  if (address.family != AF_INET && address.family != AF_INET6) return AppendText(to, "socket");
  int protocol = 0;
  socklen_t bytes = sizeof protocol;
  Syscall(SYS_getsockopt, descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &bytes);
  to = AppendText(to, protocol == IPPROTO_TCP ? "tcp" : protocol == IPPROTO_UDP ? "udp" : "socket");
  const std::uint16_t port = __builtin_bswap16(address.ip4.sin_port);  // The same field in both.
  if (port == 0) return to;
  to = AppendText(to, " ");
  to = address.family == AF_INET ? AppendIp4(to, &address.ip4.sin_addr)
                                 : AppendIp6(to, address.ip6.sin6_addr);
  return AppendNumber(AppendText(to, ":"), port, 10);
}

}  // namespace

FileName::FileName(int descriptor) {
  std::string_view link = ReadLink(descriptor);
  if (link.starts_with('/')) {
    constexpr std::string_view kDeleted = " (deleted)";
    if (link.ends_with(kDeleted)) link.remove_suffix(kDeleted.size());
    text_ = link;
  } else if (link.starts_with("socket:")) {
    Finish(AppendSocket(Start(descriptor), descriptor));
  } else if (!link.empty()) {
    // As in "pipe:[81723]", "anon_inode:[eventfd]" and "anon_inode:inotify".
    constexpr std::string_view kAnonymous = "anon_inode:";
    if (link.starts_with(kAnonymous)) link.remove_prefix(kAnonymous.size());
    std::array<char, 32> kind{};
    std::size_t length = 0;
    for (const char letter : link) {
      if (letter == ':' || length + 1 == kind.size()) break;
      if (letter != '[' && letter != ']') kind[length++] = letter;
    }
    Finish(AppendText(Start(descriptor), kind.data()));
  } else if (Syscall(SYS_fcntl, descriptor, F_GETFD) >= 0) {
    Finish(AppendNumber(AppendText(Start(descriptor), "descriptor "), descriptor, 10));
  }
}

FileName::FileName(int descriptor, const sockaddr* peer, socklen_t peer_bytes) {
  Address address{.local = {}};
  std::memcpy(&address, peer, std::min<std::size_t>(peer_bytes, sizeof address));
  Finish(AppendAddress(Start(descriptor), descriptor, address));
}

FileName::~FileName() {
  if (long_ != nullptr) Syscall(SYS_munmap, long_, PATH_MAX);
}

// /proc/self would be empty once the main thread has ended.
std::string_view FileName::ReadLink(int descriptor) {
  std::array<char, 48> link;
  AppendNumber(AppendText(link.data(), "/proc/thread-self/fd/"), descriptor, 10);
  char* target = short_.data();
  long length = Syscall(SYS_readlinkat, AT_FDCWD, link.data(), target, short_.size());
  if (length == std::ssize(short_)) {
    target = long_ = reinterpret_cast<char*>(MapMemory(PATH_MAX));
    length = Syscall(SYS_readlinkat, AT_FDCWD, link.data(), target, PATH_MAX);
  }
  return {target, static_cast<std::size_t>(std::max(length, 0L))};
}

char* FileName::AppendSocket(char* to, int descriptor) {
  Address address{.local = {}};
  socklen_t bytes = sizeof address;
  if (Syscall(SYS_getpeername, descriptor, &address, &bytes) != 0) {
    bytes = sizeof address;
    Syscall(SYS_getsockname, descriptor, &address, &bytes);
  }
  return AppendAddress(to, descriptor, address);
}

char* FileName::Start(int descriptor) {
  static constexpr std::array<std::array<char, 10>, 4> kStarts{
      {{"<stdin: "}, {"<stdout: "}, {"<stderr: "}, {"<"}}};
  return AppendText(short_.data(), kStarts[std::min<unsigned>(descriptor, 3)].data());
}

void FileName::Finish(char* end) { text_ = {short_.data(), AppendText(end, ">")}; }

}  // namespace stallprof::sampler
