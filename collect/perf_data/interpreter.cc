#include "collect/perf_data/interpreter.h"

#include <elf.h>

#include "collect/perf_data/x86_64/registers.h"

namespace stallprof::collect::perf_data {
namespace {

// Three days of nanoseconds. More is damage, and would swamp every other sample.
constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 48;
constexpr std::size_t kMaxCounters = std::size_t{1} << 24;

// Newer than the oldest kernel headers that this builds with.
constexpr std::uint16_t kMappingHasBuildId = 1 << 14;
constexpr std::uint16_t kDroppedByFilter = 1 << 15;

// --call-graph dwarf asks every event for these fields, and most have nothing to put in them.
std::optional<recording::MemoryAccess> AccessOf(const events::PerfSample& sample) {
  constexpr std::uint64_t kKnownOperation =
      PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE | PERF_MEM_OP_PFETCH | PERF_MEM_OP_EXEC;
  constexpr std::uint64_t kKnownLevel = (PERF_MEM_LVL_HIT | PERF_MEM_LVL_MISS)
                                        << PERF_MEM_LVL_SHIFT;
  if (sample.address == 0 && sample.latency == 0 &&
      (sample.data_source & (kKnownOperation | kKnownLevel)) == 0) {
    return std::nullopt;
  }
  return recording::MemoryAccess{sample.address, sample.latency, sample.data_source};
}

int ModeOf(const Record& record) { return record.misc() & PERF_RECORD_MISC_CPUMODE_MASK; }

bool IsInKernel(const Record& record) {
  const int mode = ModeOf(record);
  return mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_CPUMODE_UNKNOWN;
}

}  // namespace

void Interpreter::Interpret(const Record& record, std::uint64_t time_ns) {
  tasks_.AdvanceTo(time_ns);
  bool is_sound = true;
  switch (record.type()) {
    case PERF_RECORD_SAMPLE:
      is_sound = OnSample(record, time_ns);
      break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
      is_sound = OnMapping(record);
      break;
    case PERF_RECORD_COMM:
      is_sound = OnName(record);
      break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      is_sound = OnForkOrExit(record);
      break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
      is_sound = OnLoss(record, time_ns);
      break;
    case PERF_RECORD_THROTTLE:
      ++tally_.throttles;
      break;
    default:
      break;
  }
  if (!is_sound) ++tally_.unreadable;
}

bool Interpreter::IsX86Code(std::uint64_t address, const AddressSpace& space) {
  const Mapping* code = space.CodeAt(address);
  const LocalBinary* binary = code == nullptr ? nullptr : files_.BinaryOf(*code->file);
  return binary != nullptr && binary->machine == EM_X86_64;
}

bool Interpreter::OnSample(const Record& record, std::uint64_t time_ns) {
  const Event* event = events_.Of(record);
  events::PerfSample decoded;
  if (event == nullptr || !DecodePerfSample(event->attributes, record.words(), decoded)) {
    return false;
  }
  const perf_event_attr& attributes = event->attributes;
  const bool has_counts = decoded.counts.id_offset != 0;
  if (!event->index && !has_counts) return true;
  const AddressSpace& space = tasks_.SpaceOf(decoded.pid);
  const UserRegisters registers{attributes.sample_regs_user, decoded.user_registers};
  const bool has_period = (attributes.sample_type & PERF_SAMPLE_PERIOD) != 0;
  ImportedSample sample{.time_ns = std::max(time_ns, tasks_.first_ns()),
                        .weight = has_period ? decoded.period : event->UsualWeight(),
                        .cpu = decoded.cpu,
                        .in_kernel = IsInKernel(record),
                        .access = AccessOf(decoded),
                        .stack_pointer = SnapshotUnwinder::StackPointer(registers)};
  if (event->CountsTime() && !sample.in_kernel && IsX86Code(decoded.ip, space)) {
    sample.registers = x86_64::RecordedRegisters(registers);
  }
  const CallPath& path = paths_.Find(attributes, decoded, sample.in_kernel, space);
  return has_counts ? AddGroup(*event, decoded, sample, path)
                    : Add(*event, {decoded.pid, decoded.tid}, sample, path);
}

bool Interpreter::AddGroup(const Event& leader, const events::PerfSample& decoded,
                           const ImportedSample& sample, const CallPath& path) {
  if (last_counts_.size() > kMaxCounters) return false;
  bool is_sound = true;
  for (std::size_t i = 0; i < decoded.counts.size && tasks_.status().ok(); ++i) {
    const Event* member = events_.ById(decoded.counts.Id(i));
    is_sound &= member != nullptr;
    if (member == nullptr || !member->index) continue;
    const std::uint32_t tid = leader.attributes.inherit != 0 ? decoded.tid : 0;
    const std::uint64_t count = decoded.counts.Value(i);
    const std::uint64_t last = std::exchange(last_counts_[{decoded.counts.Id(i), tid}], count);
    ImportedSample share = sample;
    share.weight = count < last ? count : count - last;  // A new thread with an old one's ID.
    if (member != &leader) {
      share.access.reset();
      share.registers.reset();
    }
    if (share.weight != 0) is_sound &= Add(*member, {decoded.pid, decoded.tid}, share, path);
  }
  return is_sound;
}

bool Interpreter::Add(const Event& event, TaskId task, ImportedSample sample,
                      const CallPath& path) {
  if (sample.weight > kMaxCount) return false;
  if (clock_event_ == nullptr && event.CountsTime()) clock_event_ = &event;
  sample.weight *= event.weight_factor;
  sample.event = *event.index;
  ++tally_.samples[sample.event];
  if (sample.access || sample.registers) ++tally_.with_data;
  tasks_.AddSample(task, sample, path, &event == clock_event_);
  return true;
}

bool Interpreter::OnMapping(const Record& record) {
  if (IsInKernel(record)) return true;
  FieldReader fields(record.bytes());
  const auto task = fields.Take<TaskId>();
  const auto start = fields.Take<std::uint64_t>();
  const auto bytes = fields.Take<std::uint64_t>();
  const auto file_offset = fields.Take<std::uint64_t>();
  std::string_view build_id;
  std::uint64_t inode = 0;
  if (record.type() == PERF_RECORD_MMAP2) {
    FieldReader identity(fields.TakeBytes(24));
    if ((record.misc() & kMappingHasBuildId) != 0) {
      build_id = identity.TakeBytes(identity.Take<std::uint32_t>() & 0xff);
    } else {
      identity.TakeBytes(8);  // The device.
      inode = identity.Take<std::uint64_t>();
    }
    fields.TakeBytes(8);  // The protection and the flags.
  }
  if (fields.was_short() || start + bytes < start) return false;
  if (bytes == 0) return true;
  Map(task, {start, start + bytes}, file_offset, files_.Add(fields.FinalText(), build_id, inode),
      (record.misc() & PERF_RECORD_MISC_MMAP_DATA) == 0);
  return true;
}

void Interpreter::Map(TaskId task, binary::AddressRange range, std::uint64_t file_offset,
                      MappedFile& file, bool is_executable) {
  const bool is_code = is_executable && file.MayBeBinary();
  tasks_.Map(task.pid, {range, file.IsVdso() ? 0 : file_offset,
                        is_code ? &files_.AsCodeOf(task.tid, range, file) : &file, is_code});
}

bool Interpreter::OnName(const Record& record) {
  FieldReader fields(record.bytes());
  const auto task = fields.Take<TaskId>();
  if (fields.was_short()) return false;
  if ((record.misc() & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    tasks_.Exec(task, fields.FinalText());
  } else {
    tasks_.Rename(task, fields.FinalText());
  }
  return true;
}

bool Interpreter::OnForkOrExit(const Record& record) {
  FieldReader fields(record.bytes());
  const auto [pid, parent_pid, tid, parent_tid] = fields.Take<std::array<std::uint32_t, 4>>();
  const auto time_ns = fields.Take<std::uint64_t>();
  if (fields.was_short()) return false;
  if (record.type() == PERF_RECORD_EXIT) {
    tasks_.Exit({pid, tid});
  } else {
    // perf makes up a fork for each thread that was there before it. Old versions set no flag.
    const bool is_real = (record.misc() & PERF_RECORD_MISC_FORK_EXEC) == 0 && time_ns != 0;
    tasks_.Fork({parent_pid, parent_tid}, {pid, tid}, is_real);
  }
  return true;
}

bool Interpreter::OnLoss(const Record& record, std::uint64_t time_ns) {
  FieldReader fields(record.bytes());
  if (record.type() == PERF_RECORD_LOST) fields.Take<std::uint64_t>();  // The event's ID.
  const auto count = fields.Take<std::uint64_t>();
  if (fields.was_short() || count > kMaxCount) return false;
  const Event* event = events_.Of(record);
  if (record.type() == PERF_RECORD_LOST) {
    tally_.lost_in_buffers += count;
  } else if ((record.misc() & kDroppedByFilter) == 0) {
    const bool is_from_perf =
        time_ns == 0 && event != nullptr && (event->attributes.read_format & kFormatLost) != 0;
    (is_from_perf ? tally_.lost_by_events : tally_.lost_in_hardware) += count;
  }
  return true;
}

}  // namespace stallprof::collect::perf_data
