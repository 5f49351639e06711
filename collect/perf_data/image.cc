#include "collect/perf_data/image.h"

#include <algorithm>
#include <utility>

#include "binary/binary.h"

namespace stallprof::collect::perf_data {
namespace {

using recording::AppendRecord;
using recording::BytesOf;
using recording::ModuleRecord;
using recording::SampleRecord;

constexpr std::uint32_t kMaxModules = 0xfffe;
constexpr std::size_t kMaxNewMappings = 4096;
constexpr int kMaxNamedInMapping = 16;
// The kernel maps nothing this close below the first thread's stack.
constexpr std::uint64_t kMainStackBytes = std::uint64_t{128} << 20;

ModuleRecord::Role RoleOf(const MappedFile& file, const MappedFile* program) {
  if (file.IsVdso()) return ModuleRecord::kVdso;
  return &file == program ? ModuleRecord::kProgram : ModuleRecord::kLibrary;
}

// A thread's stack has a guard below it, or else its pointer is near the top. Goroutines and fibers
// run in the middle of a heap.
bool IsThreadStack(const Mapping& mapping, std::uint64_t stack_pointer, const AddressSpace& space) {
  constexpr std::uint64_t kSmallBytes = std::uint64_t{1} << 20;
  const Mapping* below = space.DataAt(mapping.range.start - 1);
  return mapping.range.end - stack_pointer <= kSmallBytes ||
         (below != nullptr && below->range.end - below->range.start <= kSmallBytes &&
          below->file == mapping.file);
}

}  // namespace

Image::Image(recording::FileWriter file, const recording::ProcessStartRecord& start,
             const AddressSpace& space, MappedFiles& files)
    : file_(std::move(file)), files_(files), pid_(start.pid) {
  AppendRecord(chunk_, start);
  if (!space.program()) return;
  program_ = space.program()->file;
  const Mapping* code = space.CodeAt(space.program()->range.start);
  if (code != nullptr) Number(*code, start.time_ns);
}

void Image::NoteMapping(const Mapping& mapping) {
  by_code_start_.erase(mapping.range.start);
  by_code_start_.erase(mapping.range.end);
  if (mapping.is_binary_code && program_ == nullptr) program_ = mapping.file;
  if (new_mappings_) new_mappings_->push_back(mapping);
  if (new_mappings_ && new_mappings_->size() > kMaxNewMappings) new_mappings_.reset();
}

std::uint32_t Image::WriteModule(const Module& module, std::uint64_t time_ns) {
  const auto known = ids_.find({module.file, module.bias});
  if (known != ids_.end()) return known->second;
  if (ids_.size() == kMaxModules) return 0;
  const MappedFile& file = *module.file;
  const bool found = module.binary != nullptr;
  ModuleRecord record{
      .time_ns = time_ns,
      .id = static_cast<std::uint32_t>(ids_.size() + 1),
      .role = RoleOf(file, program_),
      .bias = module.bias,
      .start = module.range.start,
      .end = module.range.end,
      .file_bytes = found ? module.binary->file_bytes : binary::BinaryIdentity::kNeverSeen,
      .modified_ns = found ? module.binary->modified_ns : 0};
  record.build_id_bytes = static_cast<std::uint16_t>(
      file.build_id.copy(reinterpret_cast<char*>(record.build_id.data()), record.build_id.size()));
  const bool is_copied = found && !module.binary->copy_path.empty();
  AppendRecord(chunk_, record, is_copied ? module.binary->copy_path : file.path);
  return ids_[{module.file, module.bias}] = record.id;
}

const Image::Numbered& Image::Number(const Mapping& code, std::uint64_t time_ns) {
  const auto [known, is_new] = by_code_start_.try_emplace(code.range.start);
  if (is_new) {
    const Module module = ModuleOf(code, files_);
    known->second = {WriteModule(module, time_ns), module};
  }
  return known->second;
}

void Image::StartThread(Thread& thread, const ImportedSample& sample, const AddressSpace& space) {
  binary::AddressRange stack{};
  if (thread.tid == pid_ && space.stack_high() > kMainStackBytes) {
    stack = {space.stack_high() - kMainStackBytes, space.stack_high()};
  }
  // Another thread's stack, and that of a process forked by one, is an ordinary mapping.
  const Mapping* around = sample.stack_pointer ? space.DataAt(*sample.stack_pointer) : nullptr;
  if (around != nullptr && !around->file->IsStack() &&
      IsThreadStack(*around, *sample.stack_pointer, space)) {
    stack = around->range;
    thread.stack_low = stack.start;
    named_ranges_[stack.start] = stack.end;
    AppendRecord(chunk_,
                 recording::ReleaseRecord{sample.time_ns, stack.start, stack.end - stack.start});
  }
  AppendRecord(chunk_, recording::ThreadStartRecord{thread.start_ns, thread.tid, stack.start,
                                                    stack.end, thread.clocks_at_start});
}

void Image::SwitchTo(Thread& thread) {
  if (thread.stream == 0) thread.stream = ++streams_;
  if (std::exchange(current_stream_, thread.stream) != thread.stream) {
    AppendRecord(chunk_, recording::StreamRecord{thread.stream});
  }
}

void Image::AddIdleThread(Thread& thread) {
  SwitchTo(thread);
  AppendRecord(chunk_, recording::ThreadStartRecord{thread.start_ns, thread.tid, 0, 0,
                                                    thread.clocks_at_start});
}

void Image::WriteDataMappings(std::uint64_t time_ns, const AddressSpace& space) {
  if (!new_mappings_) {
    new_mappings_.emplace();
    for (const AddressSpace::Mappings* mappings : {&space.code(), &space.data()}) {
      for (const auto& [start, mapping] : *mappings) new_mappings_->push_back(mapping);
    }
  }
  const auto release = [&](std::uint64_t start, std::uint64_t end) {
    AppendRecord(chunk_, recording::ReleaseRecord{time_ns, start, end - start});
  };
  for (const Mapping& mapping : *new_mappings_) {
    const Mapping* code = mapping.is_binary_code ? space.CodeAt(mapping.range.start) : nullptr;
    if (code == nullptr) continue;
    const Module& module = Number(*code, time_ns).module;
    if (module.binary == nullptr || module.range.start >= module.range.end) continue;
    named_ranges_[module.range.start] = module.range.end;
    release(module.range.start, module.range.end);
  }
  for (const Mapping& mapping : *new_mappings_) {
    if (mapping.is_binary_code || mapping.file->IsStack()) continue;
    const auto [start, end] = mapping.range;
    auto named = named_ranges_.upper_bound(start);
    if (named != named_ranges_.begin() && std::prev(named)->second > start) --named;
    // The kernel reports neighbouring anonymous mappings as one, with a binary's zeroed data.
    const bool is_inside =
        named != named_ranges_.end() && named->first <= start && end <= named->second;
    if (is_inside) continue;
    AppendRecord(chunk_, recording::FileMappingRecord{time_ns, start, end - start},
                 mapping.file->path);
    for (int i = 0; i < kMaxNamedInMapping && named != named_ranges_.end() && named->first < end;
         ++i, ++named) {
      release(named->first, named->second);
    }
  }
  new_mappings_->clear();
}

void Image::AddSample(Thread& thread, const ImportedSample& sample, const CallPath& path,
                      const AddressSpace& space) {
  const bool is_first = thread.stream == 0;
  SwitchTo(thread);
  if (is_first) StartThread(thread, sample, space);
  if (sample.access || sample.registers) WriteDataMappings(sample.time_ns, space);

  frames_.clear();
  for (auto address = path.addresses.rbegin(); address != path.addresses.rend(); ++address) {
    const Mapping* code = space.CodeAt(*address);
    if (code == nullptr) {
      frames_.push_back(recording::MakeFrame(0, *address));
      continue;
    }
    const Numbered& numbered = Number(*code, sample.time_ns);
    ++code->file->frames;
    frames_.push_back(recording::MakeFrame(numbered.id, *address - numbered.module.bias));
  }
  const std::size_t kept = std::ranges::mismatch(frames_, thread.last_path).in1 - frames_.begin();
  tail_.clear();
  if (sample.access) tail_ += BytesOf(*sample.access);
  if (sample.registers) tail_ += BytesOf(*sample.registers);
  for (std::size_t i = frames_.size(); i > kept; --i) tail_ += BytesOf(frames_[i - 1]);
  const auto flags =
      static_cast<std::uint16_t>((sample.in_kernel ? SampleRecord::kInKernel : 0) |
                                 (sample.access ? SampleRecord::kHasAccess : 0) |
                                 (sample.registers ? SampleRecord::kHasRegistersX86 : 0));
  const recording::PathDelta delta{static_cast<std::uint16_t>(kept),
                                   static_cast<std::uint16_t>(frames_.size() - kept),
                                   path.complete ? 1U : 0U};
  AppendRecord(chunk_,
               SampleRecord{sample.time_ns, sample.weight, sample.cpu, sample.event, flags, delta},
               tail_);
  thread.last_path = frames_;
}

void Image::WriteClocks(const Thread& thread, std::uint64_t time_ns, bool ended) {
  // After an exec the start is an estimate, which a reading can fall short of.
  const recording::CpuClocks& start = thread.clocks_at_start;
  recording::ThreadClockRecord record{
      .time_ns = std::max(thread.start_ns, time_ns),
      .tid = thread.tid,
      .ended = ended ? 1U : 0U,
      .clocks = {std::max({thread.clocks.total_ns, start.total_ns, thread.written_cpu_ns}),
                 std::max(thread.clocks.user_tick_ns, start.user_tick_ns),
                 std::max(thread.clocks.kernel_tick_ns, start.kernel_tick_ns)}};
  thread.name.copy(record.name.data(), record.name.size());
  AppendRecord(chunk_, record);
}

void Image::UpdateClocks(Thread& thread, std::uint64_t now_ns) {
  if (thread.stream == 0 || thread.clocks.total_ns == thread.written_cpu_ns) return;
  WriteClocks(thread, now_ns, /*ended=*/false);
  thread.written_cpu_ns = thread.clocks.total_ns;
}

void Image::EndThread(const Thread& thread, std::uint64_t now_ns) {
  if (thread.stream == 0) return;
  WriteClocks(thread, thread.end_ns.value_or(now_ns), /*ended=*/true);
  named_ranges_.erase(thread.stack_low);
}

void Image::End(std::uint64_t now_ns) { AppendRecord(chunk_, recording::ProcessEndRecord{now_ns}); }

absl::Status Image::Flush() {
  // One sample can bring more mappings and modules with it than a chunk holds.
  const std::string records = std::exchange(chunk_, {});
  std::string_view rest = records;
  while (!rest.empty()) {
    std::size_t bytes = 0;
    while (bytes < std::min(rest.size(), recording::kMaxChunkBytes / 2)) {
      bytes += FieldReader(rest.substr(bytes)).Take<recording::RecordHeader>().bytes;
    }
    if (absl::Status written = file_.Append(rest.substr(0, bytes)); !written.ok()) return written;
    rest.remove_prefix(bytes);
  }
  return absl::OkStatus();
}

}  // namespace stallprof::collect::perf_data
