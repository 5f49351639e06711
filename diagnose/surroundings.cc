#include "diagnose/surroundings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <utility>
#include <vector>

#include "os/files.h"

namespace stallprof::diagnose {
namespace {

namespace fs = std::filesystem;
using Sign = std::pair<const char*, const char*>;  // What is found, and what it is a sign of.

// A device tree's strings end in a NUL.
std::string TrimmedContent(const fs::path& path) {
  return std::string(absl::StripAsciiWhitespace(os::ContentOf(path).c_str()));
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsInUserNamespace(const fs::path& root) {
  const std::vector<std::string> map =
      absl::StrSplit(TrimmedContent(root / "proc/self/uid_map"), ' ', absl::SkipEmpty());
  return !map.empty() && map != std::vector<std::string>{"0", "0", "4294967295"};
}

std::string Container(const fs::path& root) {
  constexpr std::array<Sign, 4> kFiles = {{{"run/secrets/kubernetes.io", "Kubernetes"},
                                           {"run/.containerenv", "Podman"},
                                           {".singularity.d", "Apptainer"},
                                           {".dockerenv", "Docker"}}};
  for (const auto& [file, name] : kFiles) {
    if (Exists(root / file)) return name;
  }
  if (std::string name = TrimmedContent(root / "run/systemd/container"); !name.empty()) return name;
  constexpr std::array<Sign, 4> kGroups = {
      {{"kubepods", "Kubernetes"}, {"libpod", "Podman"}, {"/docker", "Docker"}, {"/lxc", "LXC"}}};
  const std::string groups = TrimmedContent(root / "proc/self/cgroup");
  for (const auto& [part, name] : kGroups) {
    if (absl::StrContains(groups, part)) return name;
  }
  return IsInUserNamespace(root) ? "a user namespace" : "";
}

std::string Hypervisor(const fs::path& root, const std::string& kernel_release) {
  const std::string flags = os::Field(root / "proc/cpuinfo", "flags");
  const bool is_flagged = absl::StrContains(" " + flags + " ", " hypervisor ");
  // On x86-64 the flag decides, since a cloud's bare metal has the same firmware as its guests.
  if (!flags.empty() && !is_flagged) return "";
  const std::string firmware = TrimmedContent(root / "sys/class/dmi/id/sys_vendor") + " " +
                               TrimmedContent(root / "sys/class/dmi/id/product_name") + " " +
                               TrimmedContent(root / "sys/firmware/devicetree/base/compatible") +
                               " " + TrimmedContent(root / "sys/hypervisor/type") + " " +
                               kernel_release;
  constexpr std::array<Sign, 12> kSigns = {{{"microsoft-standard", "WSL"},
                                            {"Amazon EC2", "Amazon EC2"},
                                            {"Google Compute Engine", "Google Compute Engine"},
                                            {"VMware", "VMware"},
                                            {"VirtualBox", "VirtualBox"},
                                            {"Parallels", "Parallels"},
                                            {"Apple Virtualization", "Apple's"},
                                            {"QEMU", "QEMU or KVM"},
                                            {"KVM", "QEMU or KVM"},
                                            {"linux,dummy-virt", "QEMU or KVM"},
                                            {" xen ", "Xen"},
                                            {"Virtual Machine", "Hyper-V"}}};
  for (const auto& [part, name] : kSigns) {
    if (absl::StrContains(firmware, part) && !absl::StrContains(firmware, ".metal")) return name;
  }
  return is_flagged ? "unnamed" : "";
}

}  // namespace

Surroundings ReadSurroundings(const fs::path& root) {
  constexpr int kIpcLock = 14;
  constexpr int kSysAdmin = 21;
  constexpr int kPerfmon = 38;  // Older headers lack CAP_PERFMON.
  const fs::path status = root / "proc/self/status";
  const std::uint64_t capabilities =
      IsInUserNamespace(root) ? 0 : std::strtoull(os::Field(status, "CapEff").c_str(), nullptr, 16);
  Surroundings found{
      .kernel_release = TrimmedContent(root / "proc/sys/kernel/osrelease"),
      .cpu_name = os::Field(root / "proc/cpuinfo", "model name"),
      .has_perfmon = (capabilities >> kPerfmon & 1) != 0,
      .has_sys_admin = (capabilities >> kSysAdmin & 1) != 0,
      .has_ipc_lock = (capabilities >> kIpcLock & 1) != 0,
      .container = Container(root),
      .has_seccomp_filter = os::Field(status, "Seccomp") == "2",
      .has_nmi_watchdog = TrimmedContent(root / "proc/sys/kernel/nmi_watchdog") == "1",
      .online_cpus = static_cast<std::uint64_t>(sysconf(_SC_NPROCESSORS_ONLN)),
      .page_bytes = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)),
  };
  found.hypervisor = Hypervisor(root, found.kernel_release);
  if (std::uint64_t kb = 0;
      absl::SimpleAtoi(TrimmedContent(root / "proc/sys/kernel/perf_event_mlock_kb"), &kb)) {
    found.perf_mlock_kb = kb;
  }
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    found.memlock_limit_bytes = limit.rlim_cur;
  }
  return found;
}

}  // namespace stallprof::diagnose
