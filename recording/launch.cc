#include "recording/launch.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <cerrno>
#include <csignal>
#include <nlohmann/json.hpp>

#include "os/procfs.h"

namespace stallprof::recording {

// A key that an older file lacks keeps its default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SampledEvent, name, source, counts_time,
                                                sees_kernel, period, data_source, description,
                                                is_partial)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CounterGroup, counters, sources)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Metric, name, formula, unit, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Launch, command, host, architecture, rank, ranks,
                                                parallel, launcher_pid, launcher_start_ticks,
                                                start_ns, start_unix_ns, l2_bytes, page_bytes,
                                                heap_tracked, imported, cpu, sve_bits,
                                                threads_per_core, landing, events, groups, metrics,
                                                why_uncounted, notes, remarks, budget, from_outside,
                                                trace_limit_bytes, mpi)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CallCount, function, file, count, is_throttled,
                                                source)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Outcome, end_ns, exit_code, signal, program_cpu_ns,
                                                launcher_cpu_ns, unwritten_samples,
                                                processes_remain, notes, call_counts, counting_ns)

namespace {

absl::Status AppendJson(FileWriter& file, RecordType type, const nlohmann::json& value) {
  std::string chunk;
  AppendRecord(chunk, type, value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  return file.Append(chunk);
}

}  // namespace

std::filesystem::path LaunchPath(const std::filesystem::path& directory, int rank) {
  return directory / fmt::format("rank{}{}", rank, kLaunchExtension);
}

std::filesystem::path ProcessPath(const std::filesystem::path& launch_path, std::uint32_t serial) {
  return std::filesystem::path(launch_path)
      .replace_extension(fmt::format(".{}{}", serial, kProcessExtension));
}

absl::Status Append(FileWriter& file, const Launch& launch) {
  return AppendJson(file, RecordType::kLaunch, launch);
}

absl::Status Append(FileWriter& file, const Outcome& outcome) {
  return AppendJson(file, RecordType::kOutcome, outcome);
}

absl::StatusOr<LaunchFile> ReadLaunchFile(const std::filesystem::path& path) {
  LaunchFile file;
  bool sound = true;
  const auto read = [&](RecordType type, std::string_view body) {
    const std::string_view text = body.substr(0, body.find('\0'));
    try {
      if (type == RecordType::kLaunch) file.launch = nlohmann::json::parse(text).get<Launch>();
      if (type == RecordType::kOutcome) file.outcome = nlohmann::json::parse(text).get<Outcome>();
    } catch (const nlohmann::json::exception&) {
      sound = false;
    }
  };
  const absl::StatusOr<FileEnd> end = ReadChunks(path, [&](std::string_view records) {
    if (!ForEachRecord(records, read)) sound = false;
    return sound;
  });
  if (!end.ok()) return end.status();
  file.end = sound ? *end : FileEnd::kDamaged;
  return file;
}

std::optional<std::uint64_t> ProcessStartTicks(int pid) {
  const std::optional<os::TaskStatus> status = os::Procfs().Status(pid);
  if (!status) {  // Gone, or hidden by the way /proc is mounted.
    if (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH)) return std::nullopt;
    return 0;
  }
  if (status->has_exited && status->threads <= 1) return std::nullopt;
  return status->start_ticks;
}

std::string HostName() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace stallprof::recording
