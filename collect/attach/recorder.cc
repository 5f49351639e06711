#include "collect/attach/recorder.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "binary/binary.h"
#include "collect/attach/target.h"
#include "collect/clocks.h"
#include "events/data_source.h"

namespace stallprof::collect::attach {
namespace {

using perf_data::Record;
using perf_data::TaskId;
using perf_data::WalkEnd;

constexpr std::uint64_t kSaveIntervalNs = 1'000'000'000;

// The kernel leaves room for a whole snapshot, and follows it with the size that it could fill.
std::vector<std::uint64_t> WithoutUnusedRoom(events::Words body, events::Words filled) {
  const std::size_t start = filled.data() - body.data();
  const std::size_t room = body[start - 1] / 8;
  const events::Words rest = body.subspan(start + room + (room == 0 ? 0 : 1));
  std::vector<std::uint64_t> words;
  words.reserve(start + filled.size() + 1 + rest.size());
  words.assign(body.data(), filled.data() + filled.size());
  words[start - 1] = filled.size_bytes();
  if (!filled.empty()) words.push_back(filled.size_bytes());
  words.insert(words.end(), rest.begin(), rest.end());
  return words;
}

std::string SnapshotNote(WalkEnd end, std::uint64_t count, const Rings& rings) {
  switch (end) {
    case WalkEnd::kSnapshotTooShort:
      return fmt::format(
          "{} stacks are cut short: a snapshot ends after {} bytes, or at the first page of a "
          "large frame that was never touched.{}",
          count, rings.snapshot_bytes(),
          rings.snapshot_bytes() < 64'000 ? " Raise `ulimit -l` for larger ones." : "");
    case WalkEnd::kOtherArchitecture:
      return fmt::format(
          "{} stacks were not unwound, since their code is for another architecture.", count);
    case WalkEnd::kNoLibunwind:
      return "No sample has callers, since libunwind is not installed. Install it and record "
             "again.";
    default:
      return {};
  }
}

}  // namespace

std::uint64_t OwnCpuNs() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return used.tv_sec * std::uint64_t{1'000'000'000} + used.tv_nsec;
}

Recorder::Recorder(const SnapshotPlan& plan, const std::filesystem::path& launch_path)
    : plan_(plan),
      description_{.host = recording::HostName()},
      files_(description_, std::filesystem::path(launch_path).replace_extension(".binaries")),
      output_(launch_path),
      tasks_(output_, files_, perf_data::Tasks::Live{plan.user_only_period_ns}) {}

absl::Status Recorder::Begin() {
  absl::Status opened = rings_.Open(plan_.is_fast);
  tasks_.AdvanceTo(MonotonicNow());
  next_save_ns_ = tasks_.now_ns() + kSaveIntervalNs;
  if (plan_.sources.back().is_starter) start_ends_ns_ = kNever;
  return opened;
}

// Not while threads are short-lived, since each goes unsampled for the last part of a period.
bool Recorder::StartIsOver() const {
  constexpr std::uint64_t kLeastSamples = 250;
  constexpr std::uint64_t kSamplesForEachExit = 10;
  return start_ends_ns_ == kNever &&
         starter_samples_ >= std::max(kLeastSamples, kSamplesForEachExit * exits_);
}

void Recorder::EndStart() {
  start_ends_ns_ = std::min(start_ends_ns_, MonotonicNow());
  events_.CloseStarters();
}

int Recorder::AttachThread(int pid, int tid) {
  const std::optional<os::TaskStatus> status = procfs_.Status(pid, tid);
  recording::CpuClocks clocks{};
  if (!status || !UpdateClocks(procfs_, pid, tid, clocks)) return ESRCH;
  if (const int error = events_.Open(tid, ThreadEvents::Start::kNow)) return error;
  tasks_.AddPresent({static_cast<std::uint32_t>(pid), static_cast<std::uint32_t>(tid)},
                    status->name, clocks);
  return 0;
}

absl::StatusOr<std::size_t> Recorder::AttachTo(int pid) {
  const auto refusal = [pid](const std::string& message) {
    return absl::UnavailableError(fmt::format("cannot attach to {}: {}", pid, message));
  };
  if (const absl::Status opened = Begin(); !opened.ok()) {
    return refusal(std::string(opened.message()));
  }
  // A thread that has no events yet can start another. In a process that starts threads all the
  // time the list never settles, but soon all that are new have inherited them.
  constexpr int kMostRounds = 4;
  absl::flat_hash_set<int> seen;
  std::size_t attached = 0;
  for (int round = 0, fresh = 1; round < kMostRounds && fresh != 0; ++round) {
    fresh = 0;
    const std::vector<int> threads = procfs_.Threads(pid);
    if (!events_.CanAffordStarters(std::max(seen.size(), threads.size()))) EndStart();
    for (const int tid : threads) {
      if (!seen.insert(tid).second) continue;
      ++fresh;
      may_repeat_ |= round > 0;
      const int error = AttachThread(pid, tid);
      if (error == 0) ++attached;
      if (error != 0 && error != ESRCH) ++unsampled_threads_, unsampled_error_ = error;
      EmptyRings();
    }
  }
  if (attached == 0 && unsampled_threads_ != 0 && unsampled_error_ != EACCES &&
      unsampled_error_ != EPERM) {
    return refusal(
        fmt::format("its events could not be opened ({}).\nRaise `ulimit -n`, or sample "
                    "fewer events.",
                    std::strerror(unsampled_error_)));
  }
  // Only now, so that every later change has a record.
  for (const int tid : attached == 0 ? std::vector<int>() : procfs_.Threads(pid)) {
    if (ReadMappings({static_cast<std::uint32_t>(pid), static_cast<std::uint32_t>(tid)})) {
      return attached;
    }
  }
  return ExplainRefusal(procfs_, pid);
}

absl::Status Recorder::AwaitProgramsOf(int parent) {
  if (absl::Status opened = Begin(); !opened.ok()) return opened;
  if (const int error = events_.Open(parent, ThreadEvents::Start::kAtExec)) {
    return absl::UnavailableError(
        fmt::format("perf events could not be opened for it ({}).\nSee `stallprof doctor`.",
                    std::strerror(error)));
  }
  return absl::OkStatus();
}

bool Recorder::ReadMappings(TaskId task) {
  const std::vector<os::PresentMapping> mappings = procfs_.Mappings(static_cast<int>(task.tid));
  for (const os::PresentMapping& mapping : mappings) {
    perf_data::MappedFile& file = files_.Add(mapping.path, {}, mapping.inode);
    const perf_data::AddressSpace& space = tasks_.SpaceOf(task.pid);
    const perf_data::Mapping* known =
        mapping.is_executable ? space.CodeAt(mapping.start) : space.DataAt(mapping.start);
    if (known != nullptr && known->range.end == mapping.end && known->file->path == file.path &&
        known->file->inode == file.inode) {
      continue;
    }
    interpreter_.Map(task, {mapping.start, mapping.end}, mapping.file_offset, file,
                     mapping.is_executable);
  }
  return !mappings.empty();
}

// Among the records that were lost may be mappings, without which no later stack would unwind.
void Recorder::RecoverFromLoss() {
  for (const TaskId task : tasks_.Living()) ReadMappings(task);
}

bool Recorder::IsWanted(std::size_t source, const perf_event_header& header,
                        const events::PerfSample& sample) const {
  if (paused_.Holds(sample.time_ns)) return false;
  if (source == 0) return sample.time_ns >= start_ends_ns_;
  if (plan_.sources[source].is_starter) return sample.time_ns < start_ends_ns_;
  return !plan_.sources[source].keeps_loads_only ||
         (events::IsLoad(sample.data_source) && sample.address != 0 &&
          (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER);
}

void Recorder::TakeSample(const perf_event_header& header, events::Words body) {
  const perf_data::Event* event = body.empty() ? nullptr : description_.events.ById(body[0]);
  events::PerfSample sample;
  if (event == nullptr || !DecodePerfSample(event->attributes, body, sample)) return;
  const auto& all = description_.events.all();
  const std::size_t source =
      std::ranges::find_if(all, [event](const auto& one) { return &one == event; }) - all.begin();
  if (!IsWanted(source, header, sample)) return;
  if (plan_.sources[source].is_starter) ++starter_samples_;
  Record record;
  record.Assign(header.type, header.misc, WithoutUnusedRoom(body, sample.user_stack));
  order_.Add(sample.time_ns, std::move(record));
}

void Recorder::Take(const perf_event_header& header, events::Words body) {
  if (header.type == PERF_RECORD_SAMPLE) return TakeSample(header, body);
  if (header.type == PERF_RECORD_EXIT) ++exits_;
  Record record;
  record.Assign(header.type, header.misc, std::vector(body.begin(), body.end()));
  const std::uint64_t time_ns = description_.events.TimeOf(record);
  order_.Add(time_ns, std::move(record));
}

bool Recorder::IsRepeat(const Record& record) {
  const std::vector<std::uint64_t>& words = record.words();
  if (!may_repeat_ || record.type() == PERF_RECORD_LOST || words.size() < 5) return false;
  // Any record but a sample ends with its task, time, CPU and ID.
  const perf_data::Event* event = description_.events.Of(record);
  events::PerfSample origin{.id = words.back(),
                            .tid = static_cast<std::uint32_t>(words[words.size() - 4] >> 32),
                            .cpu = static_cast<std::uint32_t>(words[words.size() - 2])};
  if (record.type() == PERF_RECORD_SAMPLE) DecodePerfSample(event->attributes, words, origin);
  return chosen_ids_[origin.tid].try_emplace({origin.cpu, event}, origin.id).first->second !=
         origin.id;
}

void Recorder::Interpret(const Record& record, std::uint64_t time_ns) {
  if (IsRepeat(record)) return;
  interpreter_.Interpret(record, time_ns);
  perf_data::FieldReader fields(record.bytes());
  if (record.type() == PERF_RECORD_READ) {
    const auto task = fields.Take<TaskId>();
    tasks_.AddCount(task, fields.Take<std::uint64_t>());
  } else if (record.type() == PERF_RECORD_FORK || record.type() == PERF_RECORD_EXIT) {
    const auto [pid, parent_pid, tid, parent_tid] = fields.Take<std::array<std::uint32_t, 4>>();
    // A thread that was seen to start has inherited events, and they will write its count.
    const std::optional<std::uint64_t> cpu_ns = events_.TakeCpuNs(static_cast<int>(tid));
    if (record.type() == PERF_RECORD_FORK) {
      chosen_ids_.erase(tid);
    } else if (cpu_ns) {
      tasks_.AddCount({pid, tid}, *cpu_ns);
    }
  }
}

void Recorder::EmptyRings() {
  rings_.Empty([this](const perf_event_header& header, events::Words body) { Take(header, body); });
  order_.EndRound();
}

void Recorder::InterpretSettled() {
  // Unwinding can take longer than a ring lasts.
  constexpr int kRecordsAtOnce = 16;
  const std::uint64_t start_ns = MonotonicNow();
  int records = 0;
  for (perf_data::TimeOrder::Timed next; order_.Next(next);) {
    if (!HasFailed()) Interpret(next.record, next.time_ns);
    if (++records % kRecordsAtOnce != 0 || MonotonicNow() - start_ns > kSaveIntervalNs / 4)
      continue;
    rings_.Empty(
        [this](const perf_event_header& header, events::Words body) { Take(header, body); });
  }
}

// The second round proves that nothing older than the first one's records is still to come.
void Recorder::CatchUp() {
  EmptyRings();
  if (StartIsOver()) EndStart();
  EmptyRings();
  InterpretSettled();
}

void Recorder::ReadClocks() {
  tasks_.ReadClocks(MonotonicNow(), [this](TaskId task, recording::CpuClocks& clocks) {
    return UpdateClocks(procfs_, static_cast<int>(task.pid), static_cast<int>(task.tid), clocks);
  });
}

void Recorder::SaveLosses(std::uint64_t lost) {
  const std::uint64_t throttles = interpreter_.tally().throttles;
  status_.Update(output_.AddLosses(lost - std::exchange(saved_losses_, lost),
                                   throttles - std::exchange(saved_throttles_, throttles)));
}

void Recorder::Sleep(std::span<const int> descriptors, std::uint64_t latest_ns) const {
  // A binary is easiest to find while its process lives.
  constexpr std::uint64_t kLongestNs = 250'000'000;
  const std::uint64_t now_ns = MonotonicNow();
  const std::uint64_t until_ns = std::min({latest_ns, next_save_ns_, now_ns + kLongestNs});
  if (until_ns > now_ns) rings_.Sleep(std::chrono::nanoseconds(until_ns - now_ns), descriptors);
}

void Recorder::Work() { MonotonicNow() >= next_save_ns_ ? Save() : CatchUp(); }

void Recorder::Save() {
  const std::uint64_t now_ns = MonotonicNow();
  next_save_ns_ = now_ns + kSaveIntervalNs;
  CatchUp();
  if (HasFailed()) return;
  tasks_.AdvanceTo(now_ns);
  ReadClocks();
  if (interpreter_.tally().Lost() > saved_losses_) RecoverFromLoss();
  copy_status_.Update(files_.CopyUsed());
  tasks_.Save();
  SaveLosses(interpreter_.tally().Lost());
}

std::uint64_t Recorder::Stop() {
  CatchUp();
  const std::uint64_t end_ns = MonotonicNow();
  Pause(end_ns, kNever);
  if (!HasFailed()) ReadClocks();
  const std::uint64_t lost = events_.LostRecords();
  events_.Close();
  EmptyRings();
  order_.EndInput();
  InterpretSettled();
  if (HasFailed()) return end_ns;
  tasks_.AdvanceTo(end_ns);
  copy_status_.Update(files_.CopyUsed());
  tasks_.EndAll();
  SaveLosses(std::max(lost, interpreter_.tally().Lost()));
  return end_ns;
}

bool Recorder::Follows(int pid) const {
  return std::ranges::count(tasks_.Living(), static_cast<std::uint32_t>(pid), &TaskId::pid) != 0;
}

std::vector<std::string> Recorder::Notes() const {
  std::vector<std::string> notes;
  if (HasFailed()) {
    const std::string message((status_.ok() ? tasks_.status() : status_).message());
    notes.push_back(fmt::format(
        "The recording stopped early ({}). Free some space, or choose another place with -o.",
        message.substr(0, message.find(".\n"))));
  }
  if (!copy_status_.ok()) {
    notes.push_back(fmt::format(
        "A binary that is not at its path could not be kept: {}. Give -o a place with room.",
        std::string(copy_status_.message())));
  }
  if (unsampled_threads_ != 0) {
    notes.push_back(
        fmt::format("{} threads were not sampled, since their events could not be opened ({}).",
                    unsampled_threads_, std::strerror(unsampled_error_)));
  }
  if (const std::vector<std::string> missing = files_.Missing(); !missing.empty()) {
    notes.push_back(fmt::format(
        "Code is shown by file offset, and call paths end, where the file had been deleted or "
        "could not be read: {}. Root can read a deleted library.",
        binary::BriefList(missing)));
  }
  const std::map<WalkEnd, std::uint64_t>& walks = interpreter_.path_tally().snapshots;
  std::uint64_t snapshots = 0;
  for (const auto& [end, count] : walks) snapshots += count;
  for (const auto& [end, count] : walks) {
    std::string note = SnapshotNote(end, count, rings_);
    if (count > snapshots / 100 && !note.empty()) notes.push_back(std::move(note));
  }
  constexpr std::uint64_t kNoticeableNs = 50'000'000;
  const auto [cpu_ns, unsampled_ns] = tasks_.ended_threads();
  if (plan_.sources[0].event && unsampled_ns > std::max(cpu_ns / 10, kNoticeableNs)) {
    notes.push_back(fmt::format(
        "{:.2f} s of {:.2f} s of CPU time passed in threads that got no sample, most often because "
        "they ran for less than a period. Sample faster, as with -e time@f2000.",
        1e-9 * static_cast<double>(unsampled_ns), 1e-9 * static_cast<double>(cpu_ns)));
  }
  if (saved_losses_ != 0 && rings_.is_limited()) {
    notes.emplace_back(
        "The buffers were kept small by `ulimit -l`. Raise it to lose fewer samples.");
  }
  return notes;
}

}  // namespace stallprof::collect::attach
