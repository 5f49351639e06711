#include "diagnose/checks.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "diagnose/timer_addresses.h"
#include "recording/segment.h"
#include "report/units.h"

namespace stallprof::diagnose {
namespace {

using enum Check::Status;
using events::Source;
using Names = std::vector<std::string>;

constexpr const char* kTimerAlone =
    "Only `time` can be sampled, at up to the tick rate: no counters and no page faults.";

std::string Sysctl(std::string_view setting) {
  return fmt::format(
      "As root: `sysctl -w kernel.{0}`; to keep it, `echo kernel.{0} >> "
      "/etc/sysctl.d/99-perf.conf`.",
      setting);
}

// An error has the cause on its first line and the remedy on the second.
Check FromError(const char* name, Check::Status status, const absl::Status& error,
                std::string meaning) {
  const std::string message(error.message());
  const std::size_t end = std::min(message.find('\n'), message.size());
  std::string cause = message.substr(0, end);
  if (cause.ends_with('.')) cause.pop_back();
  return {name, status, cause, std::move(meaning),
          message.substr(std::min(end + 1, message.size()))};
}

std::uint64_t Hertz(std::uint64_t period_ns) { return (1'000'000'000 + period_ns / 2) / period_ns; }
bool HasCounters(const Facts& facts) { return facts.plan.why_uncounted.empty(); }

bool IsBlockedByLevel(const Facts& facts) {
  return facts.software_error == EACCES && facts.machine.paranoid_level > 2;
}

Check Kernel(const Facts& facts) {
  Check check{"kernel", kOk,
              fmt::format("Linux {}, with a tick of {} Hz", facts.surroundings.kernel_release,
                          Hertz(facts.machine.tick_ns))};
  if (facts.machine.timers_are_deferred) return check;
  const bool has_perf = facts.software_error == 0;
  check.status = has_perf ? kNote : kLimited;
  check.meaning = has_perf ? "Its CPU-time timers may interrupt system calls, so `time` comes from "
                             "perf events and leaves out time in the kernel."
                           : "Its CPU-time timers may interrupt the program's system calls.";
  check.fix = fmt::format("Use Linux {} or later.", IsArm(facts.machine) ? "5.16" : "5.10");
  return check;
}

Check Cpu(const Facts& facts) {
  const std::string id = facts.machine.Identify().id;
  const std::string& name = facts.surroundings.cpu_name;
  Check check{"CPU", kOk, name.empty() ? id : fmt::format("{} ({})", name, id)};
  if (!facts.book.ok()) return check;
  if (facts.book->family == "generic") {
    return {check.name, HasCounters(facts) ? kLimited : kNote,
            check.found + ", for which stallprof has no metric file",
            "Counters give cycles, instructions and branches, but no FLOP or cache metrics.",
            "Describe its events in a file in ~/.config/stallprof/metrics, or let one extend that "
            "of a similar CPU: see docs/metric-files.md."};
  }
  check.found += fmt::format(", with the {} metrics", facts.book->family);
  if (facts.machine.IsHybrid()) {
    check.status = kNote;
    check.meaning =
        "It has two kinds of core, and most events count only on the performance cores.";
    check.fix = "Run there: `taskset -c $(cat /sys/devices/cpu_core/cpus) stallprof run ...`.";
  }
  return check;
}

Check ParanoidLevel(const Facts& facts) {
  constexpr const char* kName = "paranoid level";
  const std::optional<int> level = facts.machine.paranoid_level;
  if (!level) {
    if (facts.software_error == 0) return {kName, kOk, "hidden, but perf events open"};
    return {kName, kLimited, "there is none, so this kernel has no perf events", kTimerAlone,
            "Use a kernel that was built with CONFIG_PERF_EVENTS, outside any sandbox."};
  }
  const Surroundings& around = facts.surroundings;
  const std::string found =
      fmt::format("kernel.perf_event_paranoid is {}{}", *level,
                  around.has_sys_admin ? ", and this process has CAP_SYS_ADMIN"
                  : around.has_perfmon ? ", and this process has CAP_PERFMON"
                                       : "");
  if (IsBlockedByLevel(facts)) {
    return {kName, kLimited, found,
            fmt::format("It forbids perf events{}. {}",
                        around.has_perfmon ? ", even with that capability" : "", kTimerAlone),
            Sysctl("perf_event_paranoid=2") +
                (around.container.empty() ? "" : " Do so on the host, not in the container.")};
  }
  if (*level > 2 && (around.has_sys_admin || around.has_perfmon)) {
    return {kName, kNote, found, "Ordinary users may be able to sample only `time`.",
            Sysctl("perf_event_paranoid=2")};
  }
  return {kName, kOk, found};
}

Check Container(const Facts& facts) {
  const Surroundings& around = facts.surroundings;
  Check check{"container", kOk,
              fmt::format("{}, {} seccomp filter",
                          around.container.empty() ? "none found" : around.container,
                          around.has_seccomp_filter ? "with a" : "and no")};
  const int error = facts.software_error;
  const bool has_no_perf = !facts.machine.paranoid_level && !around.has_seccomp_filter;
  if (error == 0 || IsBlockedByLevel(facts) || has_no_perf) return check;
  check.status = kLimited;
  check.found += fmt::format("; perf events are refused ({})", std::strerror(error));
  check.meaning = kTimerAlone;
  if (!around.has_seccomp_filter || (error != EPERM && error != ENOSYS)) {
    check.fix = error == EMFILE ? "Raise `ulimit -n`."
                                : "A security module such as SELinux may be the cause: look for "
                                  "perf_event in the audit log, and have the policy allow it.";
  } else if (around.container == "Kubernetes") {
    check.fix = "Add PERFMON to securityContext.capabilities.add in the pod's container.";
  } else if (around.container == "Docker" || around.container == "Podman") {
    check.fix = fmt::format("Start it with `{} run --cap-add PERFMON`.",
                            absl::AsciiStrToLower(around.container));
  } else {
    check.fix =
        "Allow perf_event_open in the seccomp profile; for a systemd unit, with "
        "`SystemCallFilter=perf_event_open`.";
  }
  return check;
}

std::string HowToExposeCounters(const std::string& hypervisor) {
  if (hypervisor == "Amazon EC2") {
    return "Choose an instance type that exposes them; the .metal types expose everything.";
  }
  if (hypervisor == "Google Compute Engine") {
    return "Create the instance with `--performance-monitoring-unit=standard`, on a machine type "
           "that has that option.";
  }
  if (hypervisor == "VMware") return "Turn on \"Virtualize CPU performance counters\" for it.";
  if (hypervisor == "Hyper-V") return "On the host: `Set-VMProcessor NAME -Perfmon @(\"pmu\")`.";
  return "Use bare metal, or have the host expose the PMU: with QEMU, `-cpu host,pmu=on`; with "
         "libvirt, <cpu mode='host-passthrough'/> and <pmu state='on'/>.";
}

Check VirtualMachine(const Facts& facts) {
  constexpr const char* kName = "virtual machine";
  const std::string& hypervisor = facts.surroundings.hypervisor;
  if (hypervisor.empty()) return {kName, kOk, "none found"};
  const std::string found = hypervisor == "unnamed" ? "yes" : "yes: " + hypervisor;
  if (facts.software_error != 0) return {kName, kNote, found, "Many expose no hardware counters."};
  if (HasCounters(facts)) {
    return {kName, kNote, found,
            "It exposes counters, but some events may open and then read 0, and samples cost more "
            "than on bare metal.",
            "Check them with `stallprof doctor --self-test`."};
  }
  return {kName, kLimited, found, "Its hypervisor gives it no working hardware counters.",
          HowToExposeCounters(hypervisor)};
}

Check Counters(const Facts& facts) {
  constexpr const char* kName = "hardware counters";
  if (HasCounters(facts)) {
    // On a hybrid CPU they are only opened, since this process may be on either kind of core.
    const std::string found =
        fmt::format("they {}, and {} events fit at once, cycles and instructions included",
                    facts.machine.IsHybrid() ? "open" : "count", facts.events_at_once);
    if (facts.sampling_error == 0) return {kName, kOk, found};
    return {kName, kLimited,
            fmt::format("{}; but they cannot be sampled ({})", found,
                        std::strerror(facts.sampling_error)),
            "Metrics work with -m, but no hardware event can be given to -e.",
            "The PMU's interrupt is missing: update the firmware or the hypervisor."};
  }
  Check check{kName, kLimited, facts.plan.why_uncounted,
              "There is no IPC and there are no FLOP or cache metrics. Timer samples still find "
              "costly code."};
  if (facts.software_error != 0) {
    check.found = "unknown, since perf events are not allowed";
    check.fix = "Allow them as above, and ask again.";
  } else if (!facts.surroundings.hypervisor.empty()) {
    check.fix = "See the virtual machine, above.";
  } else if (facts.sampling_error == 0) {
    check.fix = "Stop whatever holds them, such as a system-wide perf, VTune or LIKWID.";
  } else {
    check.fix = "See why the kernel found none with `sudo dmesg | grep -iE 'pmu|perf'`.";
  }
  return check;
}

Check Watchdog(const Facts& facts) {
  constexpr const char* kName = "NMI watchdog";
  if (!facts.surroundings.has_nmi_watchdog) return {kName, kOk, "off"};
  if (!HasCounters(facts)) return {kName, kOk, "on, which matters only with counters"};
  return {kName, kNote, "on",
          "It holds a counter. stallprof packs its groups around it, so they may take more turns.",
          Sysctl("nmi_watchdog=0")};
}

std::string HowToGetLoads(const Facts& facts) {
  if (facts.software_error != 0) return "Allow perf events as above, and ask again.";
  if (facts.machine.PmuType("ibs_op") && !facts.machine.PmuFile("ibs_op", "format/swfilt")) {
    return facts.machine.paranoid_level > 1
               ? Sysctl("perf_event_paranoid=1")
               : "Use Linux 6.2 or later, which can open IBS for one thread.";
  }
  if (!facts.surroundings.hypervisor.empty()) return "Use bare metal: few hypervisors expose it.";
  if (IsArm(facts.machine)) {
    return "If the CPU has SPE: `sudo modprobe arm_spe_pmu`. The firmware must describe it, and "
           "the kernel must run without KPTI (kpti=off).";
  }
  return facts.machine.Identify().id.starts_with("AuthenticAMD")
             ? "Turn IBS on in the firmware's settings."
             : "See what the kernel says of PEBS with `sudo dmesg | grep -i pebs`.";
}

Check PreciseLoads(const Facts& facts) {
  constexpr const char* kName = "memory sampling";
  if (!facts.loads.ok()) {
    Check check = FromError(
        kName, kLimited, facts.loads.status(),
        !facts.timer_addresses.ok()
            ? "Only page faults give data addresses."
            : "Data addresses are recovered from timer samples instead, with no latencies "
              "or cache levels.");
    if (check.fix.empty()) check.fix = HowToGetLoads(facts);
    return check;
  }
  const Source& source = facts.loads->sources[0];
  const char* facility = source.format == Source::Format::kSamples        ? "PEBS"
                         : source.format == Source::Format::kAnyOperation ? "IBS"
                                                                          : "SPE";
  Check check{kName, kOk, fmt::format("{} gives loads with addresses and latencies", facility),
              facts.loads->note};
  if (source.is_polled) check.meaning = "They come in batches, each with no callers.";
  if (!check.meaning.empty()) check.status = kNote;
  return check;
}

Check TimerAddresses(const Facts& facts) {
  constexpr const char* kName = "timer addresses";
  if (!facts.landing.ok()) return FromError(kName, kBroken, facts.landing.status(), "");
  if (!facts.timer_addresses.ok()) {
    return FromError(kName, kLimited, facts.timer_addresses,
                     "Timer samples have no data address, and stay on the line where they land.");
  }
  const std::string_view place = binary::Describe(facts.landing->landing);
  switch (facts.landing->basis) {
    case binary::AssumedLanding::Basis::kSetting:
      return {kName, kOk,
              fmt::format("{} says that samples land {}", binary::kLandingVariable, place)};
    case binary::AssumedLanding::Basis::kMeasured:
      return {kName, kOk, fmt::format("in this family of CPUs, samples land {}", place)};
    default:
      return {kName, kNote, fmt::format("samples are assumed to land {}", place),
              "If they do not, time is charged to the wrong data.",
              "Measure it with `stallprof doctor --self-test`."};
  }
}

// As sampler/perf_source.cc maps them: a page for each event, and buffers for the one that samples.
std::uint64_t LockedBytesOfThread(const events::Plan& plan, std::uint64_t page_bytes) {
  const std::uint64_t batch_pages = std::max<std::uint64_t>(64 * 1024UL / page_bytes, 4);
  std::uint64_t pages = 0;
  const auto add = [&](const Source& source) {
    const bool has_aux =
        source.format == Source::Format::kSpe || source.format == Source::Format::kNeoverseSpe;
    pages += source.members.size() + (source.is_polled ? batch_pages : 1) + (has_aux ? 1 : 0);
  };
  for (const events::Event& event : plan.events) std::ranges::for_each(event.sources, add);
  std::ranges::for_each(plan.other_sources, add);
  return pages * page_bytes;
}

Check LockedMemory(const Facts& facts) {
  const Surroundings& around = facts.surroundings;
  const std::optional<std::uint64_t> limit = around.memlock_limit_bytes;
  Check check{"locked memory", kOk,
              fmt::format("perf_event_mlock_kb is {} for each of {} CPUs, and `ulimit -l` is {}",
                          around.perf_mlock_kb, around.online_cpus,
                          limit ? std::to_string(*limit / 1024) : "unlimited")};
  const std::uint64_t thread_bytes = LockedBytesOfThread(facts.plan, around.page_bytes);
  if (thread_bytes == 0) {
    check.found += "; plain `run` locks none";
    return check;
  }
  if (!limit || around.has_ipc_lock || facts.machine.paranoid_level.value_or(0) < 0) {
    check.found += "; no limit applies to this process";
    return check;
  }
  // The first allowance is shared by all the user's processes; the second is each one's own.
  const std::uint64_t shared_pages =
      around.perf_mlock_kb * 1024 / around.page_bytes * around.online_cpus;
  const std::uint64_t threads = (shared_pages * around.page_bytes + *limit) / thread_bytes;
  check.found +=
      fmt::format(": enough for {} threads of {} KiB",
                  report::FormatCount(static_cast<std::int64_t>(threads)), thread_bytes / 1024);
  constexpr std::uint64_t kThreadsForEachCpu = 2;
  if (threads >= kThreadsForEachCpu * around.online_cpus) return check;
  check.status = kLimited;
  check.meaning = "Further threads go without perf events, and the report says so.";
  check.fix = "Raise `ulimit -l`. Or: " +
              Sysctl(fmt::format("perf_event_mlock_kb={}",
                                 std::max<std::uint64_t>(516, 4 * thread_bytes / 1024)));
  return check;
}

Check SampleRate(const Facts& facts) {
  constexpr std::uint64_t kFastestDefault = 1000;
  const std::uint64_t rate = facts.machine.max_sample_rate;
  Check check{"sample rate", kOk, fmt::format("kernel.perf_event_max_sample_rate is {}", rate)};
  if (rate >= Hertz(events::kShortestPeriodNs)) return check;
  check.status = rate < kFastestDefault ? kLimited : kNote;
  check.meaning =
      "Faster frequencies are refused, and shorter periods throttled. The kernel lowers this limit "
      "by itself when samples take long.";
  check.fix = Sysctl("perf_event_max_sample_rate=100000");
  return check;
}

Check SharedMemory(const Facts& facts) {
  constexpr const char* kName = "shared memory";
  if (!facts.rings.ok())
    return FromError(kName, kBroken, facts.rings.status(), "No run can start.");
  Check check{kName, kOk,
              fmt::format("a System V segment can be made, for {} threads at a time",
                          report::FormatCount(*facts.rings))};
  if (*facts.rings == recording::kMaxRings) return check;
  check.status = *facts.rings < facts.surroundings.online_cpus ? kLimited : kNote;
  check.meaning = "Further threads are not sampled.";
  check.fix =
      "Raise `ulimit -v`, or kernel.shmmax and kernel.shmall (see `ipcs -l`); "
      "vm.overcommit_memory=2 also keeps it small.";
  return check;
}

Check Libpfm(const Facts& facts) {
  constexpr const char* kName = "libpfm4";
  if (!facts.pfm_tables.ok()) {
    return {kName, kLimited, std::string(facts.pfm_tables.status().message()),
            "Of perf events, only cycles, instructions and raw codes can be named.",
            "Install it: `apt-get install libpfm4` or `dnf install libpfm`."};
  }
  Names tables;
  for (const events::PfmTable& table : *facts.pfm_tables) {
    // Intel's few architectural events are there on every model, even an unknown one.
    if (table.is_in_use && table.name != "ix86arch") tables.push_back(table.name);
  }
  if (!tables.empty()) {
    return {kName, kOk, fmt::format("it knows this CPU as {}", fmt::join(tables, " and "))};
  }
  return {kName, kNote, "it does not know this CPU",
          "Native events need raw codes or the metric files' names. Metrics are not affected.",
          "Put a newer libpfm.so.4 on LD_LIBRARY_PATH."};
}

Check Papi(const Facts& facts) {
  if (facts.papi.ok() && facts.papi_has_presets) return {"PAPI", kOk, *facts.papi};
  if (facts.papi.ok()) {
    return {"PAPI", kNote, *facts.papi, "Only the presets of stallprof's metric files work.",
            facts.software_error != 0 ? "Allow perf events as above."
                                      : "For the others, use a PAPI that knows this CPU."};
  }
  return {
      "PAPI", kNote, std::string(facts.papi.status().message()),
      "The presets of stallprof's metric files work without it; others, and papi:: events, do "
      "not.",
      "If you need those, install it (`apt-get install libpapi-dev`) and build stallprof again."};
}

Check MetricFiles(const Facts& facts) {
  constexpr const char* kName = "metric files";
  if (!facts.book.ok()) {
    return FromError(kName, kLimited, facts.book.status(),
                     "No metrics are counted, and -m and presets fail.");
  }
  return {kName, kOk,
          facts.user_metric_files.empty()
              ? "stallprof's own, and none of yours"
              : fmt::format("stallprof's own, then {}", fmt::join(facts.user_metric_files, ", "))};
}

std::string Describe(const events::Event& event) {
  if (event.counts_time) {
    const bool slows = event.later_period > event.period;
    return fmt::format("{} ({}, {} Hz{})", event.name, event.source, Hertz(event.period),
                       slows ? fmt::format(" and later {}", Hertz(event.later_period)) : "");
  }
  const perf_event_attr& sampled = event.sources[0].sampled();
  return fmt::format("{} ({}, {}{}{})", event.name, event.source, sampled.freq != 0 ? "" : "1 in ",
                     sampled.sample_period, sampled.freq != 0 ? " Hz" : "");
}

Check PlainRun(const Facts& facts) {
  constexpr const char* kName = "stallprof run";
  for (const absl::Status& need : {facts.sampler_library, facts.rings.status()}) {
    if (!need.ok()) return FromError(kName, kBroken, need, "It would not start.");
  }
  const events::Plan& plan = facts.plan;
  Names sampled;
  for (const events::Event& event : plan.events) sampled.push_back(Describe(event));
  Names counted;
  for (const events::CounterGroup& group : plan.groups) {
    for (const std::string& name : group.names) {
      if (std::ranges::count(counted, name) == 0) counted.push_back(name);
    }
  }
  Names metrics;
  for (const events::Definition& metric : plan.metrics) {
    const Names needed = events::EventsOf(metric.name, *facts.book);
    const auto is_counted = [&](const std::string& name) {
      return std::ranges::count(counted, name);
    };
    if (metric.reason.empty() && !needed.empty() && std::ranges::all_of(needed, is_counted)) {
      metrics.push_back(metric.name);
    }
  }
  Check check{kName, kOk, fmt::format("would sample {}", fmt::join(sampled, ", "))};
  check.found += counted.empty() ? ", and count nothing"
                                 : fmt::format(", and count {} events for {}", counted.size(),
                                               fmt::join(metrics, ", "));
  if (plan.groups.size() > 1) check.found += fmt::format(", in {} groups", plan.groups.size());
  check.meaning = facts.loads.ok() && HasCounters(facts)
                      ? "It finds costly code and data, and how long loads wait."
                  : !facts.timer_addresses.ok()
                      ? "It finds costly code; for data, add `-e page-faults`."
                      : "It finds costly code and data.";
  return check;
}

}  // namespace

std::vector<Check> Judge(const Facts& facts) {
  return {Kernel(facts),         Cpu(facts),          ParanoidLevel(facts), Container(facts),
          VirtualMachine(facts), Counters(facts),     Watchdog(facts),      PreciseLoads(facts),
          TimerAddresses(facts), LockedMemory(facts), SampleRate(facts),    SharedMemory(facts),
          Libpfm(facts),         Papi(facts),         MetricFiles(facts),   PlainRun(facts)};
}

}  // namespace stallprof::diagnose
