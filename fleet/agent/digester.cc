#include "fleet/agent/digester.h"

#include <linux/capability.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "fleet/agent/digest.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

constexpr int kDigesterPatienceMs = 30'000;
constexpr rlim_t kDigesterCpuSeconds = 20;
// ASan reserves far more for itself.
constexpr rlim_t kDigesterHeapBytes = STALLPROF_IS_SANITIZED ? RLIM_INFINITY : rlim_t{1} << 30;
constexpr std::size_t kLongestBuildId = 128;

bool GiveUpPrivileges() {
  constexpr uid_t kNobody = 65534;
  // Root of a user namespace may have no other user to become.
  if (geteuid() == 0 && syscall(SYS_setgroups, 0, nullptr) == 0 &&
      setresgid(kNobody, kNobody, kNobody) == 0 && setresuid(kNobody, kNobody, kNobody) != 0 &&
      errno != EINVAL) {
    return false;
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> none{};
  for (const auto& [resource, most] : {std::pair(RLIMIT_CPU, kDigesterCpuSeconds),
                                       {RLIMIT_DATA, kDigesterHeapBytes},
                                       {RLIMIT_CORE, 0},
                                       {RLIMIT_FSIZE, 0},
                                       {RLIMIT_NPROC, 0}}) {
    const rlimit limit{most, most};
    setrlimit(resource, &limit);
  }
  return syscall(SYS_capset, &header, none.data()) == 0 &&
         prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

// Empty at the end, and nothing if it stays silent.
std::optional<std::string> Receive(const os::Descriptor& socket) {
  pollfd awaited{socket.get(), POLLIN, 0};
  std::string bytes(1 << 16, '\0');
  const ssize_t count = poll(&awaited, 1, kDigesterPatienceMs) == 1
                            ? read(socket.get(), bytes.data(), bytes.size())
                            : -1;
  return count < 0 ? std::nullopt : std::optional(bytes.substr(0, count));
}

bool Converse(const os::Descriptor& socket,
              const std::function<os::Descriptor(const std::string&)>& place_for) {
  const std::string line = Receive(socket).value_or("");
  if (!line.ends_with('\n') || line.size() > kLongestBuildId + 1 ||
      line.find_first_not_of("0123456789abcdef") != line.size() - 1) {
    return false;
  }
  const os::Descriptor file = place_for(line.substr(0, line.size() - 1));
  if (!file.is_open()) return true;
  if (send(socket.get(), "y", 1, MSG_NOSIGNAL) != 1) return false;
  for (std::size_t bytes = 0; bytes <= Digest::kMaxBytes;) {
    const std::optional<std::string> part = Receive(socket);
    if (!part || !file.WriteAll(*part)) return false;
    if (part->empty()) return true;
    bytes += part->size();
  }
  return false;
}

}  // namespace

void BeDigester() {
  std::unique_ptr<binary::ElfFile> elf =
      GiveUpPrivileges() ? binary::ElfFile::FromDescriptor(STDIN_FILENO) : nullptr;
  const os::Descriptor socket(STDOUT_FILENO);
  char answer = 0;
  if (elf != nullptr && socket.WriteAll(elf->BuildId().substr(0, kLongestBuildId) + '\n') &&
      read(socket.get(), &answer, 1) == 1) {
    socket.WriteAll(Digest::Make(*binary::Binary::Of(std::move(elf), "/")));
  }
  _exit(0);
}

bool RunDigester(const os::Descriptor& binary,
                 const std::function<os::Descriptor(const std::string&)>& place_for) {
  std::array<int, 2> ends{-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  const os::Descriptor socket(ends[0]);
  pid_t digester = 0;
  {
    const os::Descriptor theirs(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, binary.get(), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_adddup2(&actions, theirs.get(), stream);
    std::array arguments = {const_cast<char*>("stallprof"), const_cast<char*>(kDigesterArgument),
                            static_cast<char*>(nullptr)};
    const int error =
        posix_spawn(&digester, "/proc/self/exe", &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return false;
  }
  const bool is_done = Converse(socket, place_for);
  kill(digester, SIGKILL);
  waitpid(digester, nullptr, 0);
  return is_done;
}

}  // namespace stallprof::fleet
