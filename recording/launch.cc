#include "recording/launch.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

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
  std::ifstream file(fmt::format("/proc/{}/stat", pid));
  std::string line;
  std::getline(file, line, '\0');
  const std::size_t name_end = line.rfind(')');
  if (name_end == std::string::npos) {  // Gone, or hidden by the way /proc is mounted.
    if (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH)) return std::nullopt;
    return 0;
  }
  std::istringstream rest(line.substr(name_end + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
  // Fields 3, 20 and 22 of proc(5). A main thread that exits before the others is a zombie too.
  constexpr std::size_t kState = 0;
  constexpr std::size_t kThreads = 17;
  constexpr std::size_t kStartTime = 19;
  if (fields.size() <= kStartTime) return std::nullopt;
  if ((fields[kState] == "Z" || fields[kState] == "X") && std::stoi(fields[kThreads]) <= 1) {
    return std::nullopt;
  }
  return std::stoull(fields[kStartTime]);
}

std::string HostName() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace stallprof::recording
