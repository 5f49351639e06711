#include "collect/perf_data/tasks.h"

#include <algorithm>

namespace stallprof::collect::perf_data {
namespace {

constexpr std::size_t kMaxTasks = std::size_t{1} << 20;
constexpr std::size_t kMaxMappings = std::size_t{1} << 23;
constexpr std::size_t kMaxFiles = std::size_t{1} << 20;
constexpr std::size_t kKeptExits = 1024;
constexpr std::size_t kChunkBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxUnwrittenBytes = std::size_t{32} << 20;
constexpr std::size_t kLongestTaskName = 15;

}  // namespace

void Tasks::AdvanceTo(std::uint64_t time_ns) {
  if (first_ns_ == 0) first_ns_ = time_ns;
  now_ns_ = std::max(now_ns_, time_ns);
}

Tasks::Process& Tasks::ProcessOf(std::uint32_t pid) {
  const auto [known, is_new] = processes_.try_emplace(pid);
  if (is_new) known->second.space = std::make_shared<AddressSpace>();
  if (processes_.size() > kMaxTasks) status_ = OverLimit(kMaxTasks, "processes at a time");
  return known->second;
}

Thread& Tasks::ThreadOf(TaskId task) {
  Process& process = ProcessOf(task.pid);
  const auto [known, is_new] = process.threads.try_emplace(task.tid);
  if (is_new) {
    known->second = {task.tid, task.tid == 0 ? "swapper" : "", process.start_ns};
    ++process.live_threads;
    if (++threads_ > kMaxTasks) status_ = OverLimit(kMaxTasks, "threads at a time");
  }
  return known->second;
}

void Tasks::Flush(Image& image) { status_.Update(Output::WithRemedy(image.Flush())); }

Image* Tasks::ImageOf(std::uint32_t pid, Process& process) {
  if (process.image != nullptr) return process.image.get();
  absl::StatusOr<recording::FileWriter> file = output_.AddRecording();
  status_.Update(file.status());
  if (!file.ok()) return nullptr;
  const recording::ProcessStartRecord start{std::max(process.start_ns, first_ns_), pid,
                                            process.parent_pid, output_.recordings()};
  process.image = std::make_unique<Image>(*std::move(file), start, *process.space, files_);
  return process.image.get();
}

// Where samples leave out the kernel, the time that they do not explain was spent there, but for
// the period that was under way.
void Tasks::SettleClocks(Thread& thread) const {
  if (thread.counted_ns == 0) return;
  const std::uint64_t total_ns = thread.counted_from_ns + thread.counted_ns;
  const std::uint64_t explained_ns = thread.clocks.total_ns + live_->user_only_period_ns;
  if (live_->user_only_period_ns != 0 && total_ns > explained_ns) {
    thread.clocks.kernel_tick_ns += total_ns - explained_ns;
  }
  thread.clocks.total_ns = total_ns;
}

void Tasks::EndThread(std::uint32_t pid, Process& process, std::uint32_t tid) {
  const auto known = process.threads.find(tid);
  if (known == process.threads.end()) return;
  Thread& thread = known->second;
  // The moment between a fork and an exec is not worth a recording.
  if (live_ && (process.image != nullptr || !process.is_replaced)) {
    SettleClocks(thread);
    const std::uint64_t start_ns = thread.clocks_at_start.total_ns;
    const std::uint64_t cpu_ns = std::max(thread.clocks.total_ns, start_ns) - start_ns;
    ended_threads_.all_ns += cpu_ns;
    if (thread.stream == 0 && ImageOf(pid, process) != nullptr) {
      ended_threads_.unsampled_ns += cpu_ns;
      thread.start_ns = std::max(thread.start_ns, first_ns_);
      process.image->AddIdleThread(thread);
    }
  }
  if (process.image != nullptr) process.image->EndThread(thread, now_ns_);
  if (!thread.end_ns) --process.live_threads;
  process.threads.erase(known);
  --threads_;
}

void Tasks::EndProcess(std::uint32_t pid) {
  const auto known = processes_.find(pid);
  if (known == processes_.end()) return;
  Process& process = known->second;
  while (!process.threads.empty()) EndThread(pid, process, process.threads.begin()->first);
  if (process.image != nullptr) {
    process.image->End(now_ns_);
    Flush(*process.image);
  }
  if (process.space.use_count() == 1) mappings_ -= process.space->size();
  processes_.erase(known);
}

void Tasks::Fork(TaskId parent, TaskId child, bool inherits) {
  const std::string name = ThreadOf(parent).name;
  if (child.pid == parent.pid) {
    // One that started during an attach may have been taken for present.
    const bool is_same = live_ && !ThreadOf(child).end_ns && ThreadOf(child).stream == 0;
    if (is_same) ThreadOf(child) = {child.tid};
    if (inherits && !is_same) EndThread(child.pid, ProcessOf(child.pid), child.tid);
  } else if (inherits) {
    EndProcess(child.pid);
    ProcessOf(child.pid) = {parent.pid, now_ns_, ProcessOf(parent.pid).space};
  } else {
    ProcessOf(child.pid).parent_pid = parent.pid;
  }
  Thread& thread = ThreadOf(child);
  if (thread.name.empty()) thread.name = name;
  if (inherits) thread.start_ns = now_ns_;
}

void Tasks::Exec(TaskId task, std::string_view name) {
  if (first_exec_.empty()) first_exec_ = name.substr(0, kLongestTaskName);
  Process& old = ProcessOf(task.pid);
  const std::uint32_t parent_pid = old.parent_pid;
  // The one thread that is left goes on, with its clocks, under the process's ID.
  Thread heir{task.tid, "", now_ns_};
  for (const auto& [tid, thread] : old.threads) {
    if (thread.end_ns) continue;
    heir.clocks = thread.clocks;
    heir.clocks_at_start = old.image != nullptr ? thread.clocks : thread.clocks_at_start;
    heir.counted_from_ns = thread.counted_from_ns;
  }
  old.is_replaced = true;
  EndProcess(task.pid);
  Process& process = ProcessOf(task.pid);
  process.parent_pid = parent_pid;
  process.start_ns = now_ns_;
  ThreadOf(task) = std::move(heir);
  Rename(task, name);
}

void Tasks::Rename(TaskId task, std::string_view name) {
  ThreadOf(task).name = name.substr(0, kLongestTaskName);
}

void Tasks::Exit(TaskId task) {
  // The first thread may not have been heard of, and the process must outlast the others.
  ThreadOf({task.pid, task.pid});
  Thread& thread = ThreadOf(task);
  if (thread.end_ns) return;
  thread.end_ns = now_ns_;
  --ProcessOf(task.pid).live_threads;
  exited_.push_back(task);
  ForgetExitsBefore(0);
}

void Tasks::ForgetExitsBefore(std::uint64_t time_ns) {
  for (; exited_.size() > (time_ns == 0 ? kKeptExits : 0); exited_.pop_front()) {
    const TaskId task = exited_.front();
    const auto known = processes_.find(task.pid);
    if (known == processes_.end()) continue;
    Process& process = known->second;
    const auto thread = process.threads.find(task.tid);
    if (thread == process.threads.end() || !thread->second.end_ns) continue;  // A reused ID.
    if (exited_.size() <= kKeptExits && *thread->second.end_ns >= time_ns) return;
    if (task.tid != task.pid) EndThread(task.pid, process, task.tid);
    if (process.live_threads == 0 && process.threads.size() <= 1) EndProcess(task.pid);
  }
}

void Tasks::Map(std::uint32_t pid, const Mapping& mapping) {
  Process& process = ProcessOf(pid);
  if (process.space.use_count() > 1) {
    process.space = std::make_shared<AddressSpace>(*process.space);
  } else {
    mappings_ -= process.space->size();
  }
  process.space->Add(mapping);
  mappings_ += process.space->size();
  if (process.image != nullptr) process.image->NoteMapping(mapping);
  if (mappings_ > kMaxMappings) status_ = OverLimit(kMaxMappings, "mappings at a time");
  if (files_.size() > kMaxFiles) status_ = OverLimit(kMaxFiles, "mapped files");
}

void Tasks::AddSample(TaskId task, const ImportedSample& sample, const CallPath& path,
                      bool is_cpu_time) {
  Process& process = ProcessOf(task.pid);
  Thread& thread = ThreadOf(task);
  thread.start_ns = std::max(thread.start_ns, first_ns_);
  if (thread.end_ns) thread.end_ns = now_ns_;
  if (is_cpu_time && sample.time_ns >= thread.clocks_read_ns) {
    thread.clocks.total_ns += sample.weight;
    (sample.in_kernel ? thread.clocks.kernel_tick_ns : thread.clocks.user_tick_ns) += sample.weight;
  }
  if (ImageOf(task.pid, process) == nullptr) return;
  Image& image = *process.image;
  const std::size_t bytes_before = image.unwritten_bytes();
  image.AddSample(thread, sample, path, *process.space);
  unwritten_bytes_ += image.unwritten_bytes() - bytes_before;
  if (image.unwritten_bytes() >= kChunkBytes) Flush(image);
  if (unwritten_bytes_ < kMaxUnwrittenBytes) return;
  unwritten_bytes_ = 0;
  for (auto& [pid, other] : processes_) {
    if (other.image != nullptr) Flush(*other.image);
  }
}

void Tasks::AddPresent(TaskId task, std::string_view name, const recording::CpuClocks& clocks) {
  Rename(task, name);
  Thread& thread = ThreadOf(task);
  thread.clocks = thread.clocks_at_start = clocks;
  thread.counted_from_ns = clocks.total_ns;
}

void Tasks::AddCount(TaskId task, std::uint64_t cpu_ns) {
  const auto process = processes_.find(task.pid);
  if (process == processes_.end()) return;
  const auto thread = process->second.threads.find(task.tid);
  if (thread != process->second.threads.end()) thread->second.counted_ns += cpu_ns;
}

void Tasks::ReadClocks(std::uint64_t now_ns,
                       absl::FunctionRef<bool(TaskId, recording::CpuClocks&)> read) {
  std::vector<TaskId> gone;
  for (auto& [pid, process] : processes_) {
    for (auto& [tid, thread] : process.threads) {
      if (thread.end_ns) continue;
      if (read({pid, tid}, thread.clocks)) {
        thread.clocks_read_ns = now_ns;
      } else {
        gone.push_back({pid, tid});
      }
    }
  }
  for (const TaskId task : gone) Exit(task);
}

std::vector<TaskId> Tasks::Living() const {
  std::vector<TaskId> living;
  for (const auto& [pid, process] : processes_) {
    const auto thread = std::ranges::find_if(
        process.threads, [](const auto& entry) { return !entry.second.end_ns; });
    if (thread != process.threads.end()) living.push_back({pid, thread->first});
  }
  return living;
}

void Tasks::Save() {
  constexpr std::uint64_t kLastRecordsNs = 100'000'000;
  if (now_ns_ > kLastRecordsNs) ForgetExitsBefore(now_ns_ - kLastRecordsNs);
  for (auto& [pid, process] : processes_) {
    if (process.image == nullptr) continue;
    for (auto& [tid, thread] : process.threads) {
      if (!thread.end_ns) process.image->UpdateClocks(thread, now_ns_);
    }
    Flush(*process.image);
  }
  unwritten_bytes_ = 0;
}

void Tasks::EndAll() {
  for (auto next = processes_.begin(); next != processes_.end() && status_.ok();) {
    EndProcess((next++)->first);
  }
}

}  // namespace stallprof::collect::perf_data
