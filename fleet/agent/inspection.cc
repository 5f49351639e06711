#include "fleet/agent/inspection.h"

#include <fmt/format.h>
#include <pwd.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <filesystem>

namespace stallprof::fleet {
namespace {

constexpr std::string_view kPerfEvent = "anon_inode:[perf_event]";

std::string UserName(unsigned uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> text;
  getpwuid_r(uid, &entry, text.data(), text.size(), &found);
  return found == nullptr ? std::to_string(uid) : found->pw_name;
}

std::vector<int> AllowedCpus(int pid) {
  std::array<cpu_set_t, 8> sets{};
  std::vector<int> cpus;
  if (sched_getaffinity(pid, sizeof sets, sets.data()) != 0) return cpus;
  for (int cpu = 0, left = CPU_COUNT_S(sizeof sets, sets.data()); left > 0; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof sets, sets.data())) continue;
    cpus.push_back(cpu);
    --left;
  }
  return cpus;
}

bool HasCountersOpen(int pid) {
  namespace fs = std::filesystem;
  constexpr int kMostDescriptors = 2000;
  std::error_code error;
  int seen = 0;
  for (fs::directory_iterator entry(fmt::format("/proc/{}/fd", pid), error);
       !error && entry != fs::directory_iterator() && ++seen < kMostDescriptors;
       entry.increment(error)) {
    std::error_code closed;
    const std::string target = fs::read_symlink(entry->path(), closed);
    if (target == kPerfEvent ||
        (target.starts_with("/dev/cpu/") && target.find("/msr") != std::string::npos)) {
      return true;
    }
  }
  return false;
}

// `perf stat` holds them in a parent that sleeps, and so is never sampled.
bool FamilyHasCountersOpen(const os::Procfs& procfs, int pid, unsigned uid) {
  constexpr int kGenerations = 4;
  for (int i = 0;
       i < kGenerations && pid > 1 && pid != getpid() && procfs.StatusField(pid, "Uid") == uid;
       ++i) {
    if (HasCountersOpen(pid)) return true;
    pid = static_cast<int>(procfs.StatusField(pid, "PPid").value_or(0));
  }
  return false;
}

}  // namespace

Inspection Inspect(const InspectionRequest& request) {
  const os::Procfs procfs;
  Inspection found;
  for (const int pid : request.pids) {
    const std::optional<unsigned> uid = procfs.StatusField(pid, "Uid");
    if (!uid) continue;
    found = {Owner{*uid}, pid != request.pids[0]};
    if (request.only_uid && uid != request.only_uid) return found;
    const std::string cgroups = procfs.Read(pid, "cgroup");
    const std::string environment = procfs.Read(pid, "environ");
    if (request.wants_mappings || request.looks_for_counters) found.code = procfs.Mappings(pid);
    // One that is exiting has no environment left, and so no job.
    if (environment.empty() && pid != request.pids.back() && !procfs.StatusField(pid, "VmSize"))
      continue;
    found.owner = {*uid, UserName(*uid), FindJob(cgroups, environment)};
    if (found.owner->job.is_scheduled()) found.owner->cpus = AllowedCpus(pid);
    found.uses_counters =
        request.looks_for_counters && pid != getpid() &&
        (std::ranges::count(found.code, kPerfEvent, &os::PresentMapping::path) > 0 ||
         FamilyHasCountersOpen(procfs, pid, *uid));
    std::erase_if(found.code, [](const auto& mapping) { return !mapping.is_executable; });
    return found;
  }
  return {};
}

}  // namespace stallprof::fleet
