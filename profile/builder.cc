#include "profile/builder.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "profile/cache_filter.h"
#include "profile/exact_reader.h"
#include "profile/loop_table.h"
#include "profile/run_tables.h"
#include "profile/sample_reader.h"
#include "profile/sharing_marker.h"
#include "profile/trace_packer.h"
#include "profile/variable_finder.h"
#include "profile/workers.h"

namespace stallprof::profile {
namespace {

namespace fs = std::filesystem;

// Of the time that a large build takes. Naming and writing what is left takes the rest.
constexpr double kImagesShare = 0.95;
constexpr std::size_t kPrefetchingTasks = 4;

// An image, or a rank that has none.
struct Task {
  Rank* rank;
  std::uint32_t serial = 0;
  const RunFiles::Image* file = nullptr;
  bool begins_rank = true;
  bool ends_rank = true;
  std::string* kept = nullptr;  // Of its file.
};

// What the tasks share. Each goes through the three turns in order, and works by itself in between.
struct Build {
  Build(const RunFiles& run_files, Database& database, const Progress& on_progress,
        BuildMemory& memory)
      : files(run_files),
        progress(on_progress),
        modules(*memory.modules),
        writer(database),
        call_writer(database) {}

  void Advance(double bytes) {
    if (!progress) return;
    const std::scoped_lock lock(progress_mutex);
    done += bytes / std::max(static_cast<double>(files.image_bytes), 1.0);
    progress(kImagesShare * std::min(done, 1.0));
  }

  const RunFiles& files;
  const Progress& progress;
  std::mutex progress_mutex;
  double done = 0;
  const std::size_t workers = WorkerCount();
  std::atomic<bool> has_failed = false;

  Turns numbering;
  ModuleTable& modules;

  Turns naming;
  RunTables tables{modules};
  absl::Status status;

  Turns writing;  // Also for the heaps and the sharing searches of `tables`.
  ProfileWriter writer;
  CallWriter call_writer;
};

// Takes one task from its recording to the profile. An image of several batches keeps its turns
// from the first to the last.
class ImageBuilder {
 public:
  ImageBuilder(Build& build, const Task& task, std::size_t number)
      : build_(build), tables_(build.tables), task_(task), rank_(*task.rank), number_(number) {}

  void Run() {
    ReadLog();
    NumberModules();
    Batch last = ReadSamples();
    Name(last);
    if (HasStart() && launch().IsSimulated()) ReadExactCounts();
    EndNaming();
    const std::vector<PackedSamples::Block> trace = PackTrace();
    Write(last);
    build_.writing.Take(number_);
    build_.call_writer.Add(calls_.rows);
    if (HasStart()) build_.call_writer.AddLoads(process_, log_->calls, rank_.clock_offset_ns);
    build_.call_writer.AddTrace(trace);
    if (heap_figures_) tables_.heaps.Add(process_, *std::move(heap_figures_));
    build_.writing.Pass(number_);
    build_.Advance(bytes_left_);
  }

 private:
  const recording::Launch& launch() const { return *rank_.file.launch; }
  fs::path path() const { return build_.files.directory / task_.file->name; }

  void ReadLog() {
    if (task_.file == nullptr || build_.has_failed) return;
    bytes_left_ = static_cast<double>(task_.file->bytes);
    absl::StatusOr<ProcessLog> log = ReadProcessLog(path(), ~std::size_t{0}, task_.kept);
    status_ = log.status();
    if (log.ok()) log_ = *std::move(log);
  }

  bool HasStart() const { return log_ && log_->start; }
  bool IsStreamed() const { return HasStart() && log_->samples + log_->values != 0; }

  void NumberModules() {
    build_.numbering.Take(number_);
    if (HasStart()) modules_ = build_.modules.Add(*log_);
    build_.numbering.Pass(number_);
    if (HasStart() && IsEarly()) PrefetchSites();
  }

  // Later images mostly run the same code, and keep the CPUs busy by themselves.
  bool IsEarly() const { return number_ < kPrefetchingTasks; }

  void PrefetchSites() {
    if (log_->sites.empty()) return;
    // Every call path begins in the C library, whose DWARF is the slowest to open.
    for (const CodeAddress at : modules_.Translate(log_->sites.back())) {
      build_.modules.Prefetch(at.module);
    }
    absl::flat_hash_set<recording::Frame> seen;
    for (const std::vector<recording::Frame>& site : log_->sites) {
      std::size_t calls = 0;
      for (auto frame = site.rbegin(); frame != site.rend() && calls < kMostUntypedFrames;
           ++frame) {
        const CodeAddress at = modules_.Translate(*frame);
        if (at.module == kNoId) continue;
        ++calls;
        if (seen.insert(*frame).second) build_.modules.PrefetchValues(at, /*is_access=*/false);
      }
    }
  }

  Batch ReadSamples() {
    if (!IsStreamed()) return {};
    const auto on_full = [this](Batch batch) {
      Name(batch);
      Write(batch);
    };
    const double sample_bytes = bytes_left_ / static_cast<double>(log_->samples + 1);
    const auto on_progress = [this, sample_bytes](std::size_t samples) {
      const double bytes = sample_bytes * static_cast<double>(samples);
      bytes_left_ -= bytes;
      build_.Advance(bytes);
    };
    reader_.emplace(
        SampleReader::Image{launch(), rank_.events, rank_.groups, modules_, rank_.clock_offset_ns,
                            log_->samples, IsEarly(), on_full, on_progress},
        build_.modules);
    status_ = recording::Decode(path(), *reader_, log_->chunks, task_.kept).status();
    return reader_->TakeBatch();
  }

  void BeginNaming() {
    build_.naming.Take(number_);
    if (task_.begins_rank) tables_.BeginRank(rank_, build_.files.directory);
    if (!log_) return;
    const std::optional<recording::Outcome>& outcome = rank_.file.outcome;
    tables_.notes.AddFileEnd(task_.file->name, log_->file_end);
    tables_.notes.AddProcess(
        *log_, outcome && !outcome->processes_remain && outcome->unwritten_samples == 0);
    if (!HasStart()) return;
    build_.modules.List(tables_.catalog.modules);
    process_ = static_cast<Id>(tables_.catalog.processes.size());
    first_thread_ = static_cast<Id>(tables_.catalog.threads.size());
    tables_.AddProcess(rank_, *log_);
    regions_ = tables_.counts.AddRegions(rank_.groups, *log_, first_thread_);
    calls_ = tables_.calls.Add(*log_, modules_, first_thread_, rank_.clock_offset_ns);
    heap_.emplace(tables_.BuildHeap(rank_, task_.serial, *log_, modules_));
    if (!reader_) return;
    placer_.emplace(launch(), *log_, modules_, *heap_, reader_->memory(), tables_.code,
                    tables_.buckets);
  }

  std::int64_t RegionOf(std::int64_t recorded) const {
    const auto region = regions_.find(recorded);
    return region == regions_.end() ? -1 : std::int64_t{region->second};
  }

  // Gives the batch the catalog's numbers.
  void Name(Batch& batch) {
    if (!std::exchange(is_naming_, true)) BeginNaming();
    if (!reader_) return;
    CallPaths& paths = reader_->paths();
    paths.Name(tables_.code);
    for (PendingSample& pending : batch.samples) {
      pending.sample.path = paths.PathOf(pending.node);
      pending.sample.region = RegionOf(pending.sample.region);
      pending.in_allocator = paths.IsInAllocator(pending.node);
    }
    for (auto& [thread, intervals] : batch.intervals) {
      for (Interval& interval : intervals) {
        for (std::int64_t* path : {&interval.path, &interval.previous_path}) {
          if (*path >= 0) *path = paths.PathOf(static_cast<Id>(*path));
        }
        interval.region = RegionOf(interval.region);
      }
    }
    for (const auto& [key, sum] : batch.counted) {
      tables_.counts.AddToThread(rank_.groups, first_thread_ + key.first, sum);
    }
    if (!batch.samples.empty()) placer_->Place(batch.samples);
  }

  void ReadExactCounts() {
    const auto write = [this](const PackedSamples& packed) {
      build_.writing.Take(number_);
      build_.writer.Add(packed);
    };
    for (const auto& [id, module] : log_->modules) {
      build_.modules.Prefetch(modules_.Translate(recording::MakeFrame(id, 0)).module);
    }
    ExactReader reader({rank_, modules_, regions_, first_thread_, write}, tables_);
    status_ = recording::Decode(path(), reader, log_->chunks, task_.kept).status();
    reader.Flush();
  }

  void EndNaming() {
    if (reader_) tables_.code.loops().strides().Add(reader_->strides());
    if (task_.ends_rank) tables_.EndRank(rank_);
    build_.status.Update(status_);
    if (!status_.ok()) build_.has_failed = true;
    build_.naming.Pass(number_);
  }

  std::vector<PackedSamples::Block> PackTrace() {
    if (!HasStart() || log_->calls.trace_events == 0) return {};
    TracePacker packer(log_->calls.clock, calls_, rank_.clock_offset_ns, first_thread_);
    recording::Decode(path(), packer, log_->chunks, task_.kept)
        .IgnoreError();  // It has been read before.
    packer.AddLastWaits(*log_);
    return packer.Finish();
  }

  // Decides what the samples waited for.
  SharingSearch Judge(std::span<PendingSample> samples) {
    const SharingSearch search = SharingMarker(tables_.catalog.events, reader_->code())
                                     .Mark(process_, samples, launch().l2_bytes);
    if (heap_figures_) heap_figures_->NoteUses(samples, *heap_);
    FilterCacheHits(
        samples, [this](BucketKey bucket) { return placer_->BytesOf(bucket); }, launch().l2_bytes);
    reader_->stores().Move(samples);
    return search;
  }

  PackedSamples Pack(const Batch& batch) const {
    std::map<std::uint32_t, std::vector<const Sample*>> by_thread;
    for (const PendingSample& pending : batch.samples) {
      by_thread[pending.thread].push_back(&pending.sample);
    }
    PackedSamples packed;
    std::vector<Sample> samples;
    for (const auto& [thread, own] : by_thread) {
      samples.clear();
      samples.reserve(own.size());
      for (const Sample* sample : own) samples.push_back(*sample);
      packed.Add(first_thread_ + thread, samples);
    }
    for (const auto& [thread, intervals] : batch.intervals) {
      packed.Add(first_thread_ + thread, intervals);
    }
    return packed;
  }

  void Write(Batch& batch) {
    if (heap_ && launch().heap_tracked && !heap_figures_) {
      heap_figures_ = ProcessHeap::Of(*log_, *heap_, rank_.clock_offset_ns);
    }
    const std::optional<SharingSearch> search =
        batch.samples.empty() ? std::nullopt : std::optional(Judge(batch.samples));
    const PackedSamples packed = Pack(batch);
    build_.writing.Take(number_);
    if (search) tables_.catalog.usage_rows.sharing_searches.push_back(*search);
    build_.writer.Add(packed);
    for (const Batch::Point& point : batch.points) {
      build_.writer.AddPoint(point.thread ? first_thread_ + *point.thread : kNoId, point.time_ns,
                             point.name, point.value);
    }
  }

  Build& build_;
  RunTables& tables_;
  const Task& task_;
  Rank& rank_;
  const std::size_t number_;
  absl::Status status_;
  double bytes_left_ = 0;  // Of the file, for the progress.
  std::optional<ProcessLog> log_;
  ModuleMap modules_;
  std::optional<SampleReader> reader_;
  bool is_naming_ = false;
  Id process_ = 0;
  Id first_thread_ = 0;
  CountTable::RegionMap regions_;
  ImageCalls calls_;
  std::optional<Heap> heap_;
  std::optional<Placer> placer_;
  std::optional<ProcessHeap> heap_figures_;
};

absl::StatusOr<std::vector<Rank>> ReadRanks(Build& build) {
  const RunFiles& files = build.files;
  std::vector<const std::string*> names;
  names.reserve(files.launches.size());
  for (const auto& [name, images] : files.launches) names.push_back(&name);
  std::vector<absl::StatusOr<recording::LaunchFile>> read(names.size());
  RunTasks(names.size(), build.workers, [&](std::size_t i) {
    const fs::path path = files.directory / *names[i];
    std::error_code ignored;
    read[i] = fs::exists(path, ignored) ? recording::ReadLaunchFile(path) : recording::LaunchFile{};
    build.Advance(0);
  });
  std::vector<Rank> ranks;
  for (std::size_t i = 0; i < names.size(); ++i) {
    absl::StatusOr<recording::LaunchFile>& file = read[i];
    if (!file.ok()) return file.status();
    build.tables.notes.AddFileEnd(*names[i], file->end);
    if (file->launch && !file->launch->events.empty() && file->launch->page_bytes != 0) {
      ranks.push_back({*std::move(file), &files.launches.at(*names[i])});
    } else {
      build.tables.notes.Add(fmt::format(
          "{} is missing or empty, so that rank's recordings are left out.", *names[i]));
    }
  }
  if (ranks.empty()) {
    return absl::DataLossError(
        fmt::format("{} holds no readable {} file, which says what was recorded.\nIf the run "
                    "has only just started, try again; otherwise repeat it.",
                    files.directory.string(), recording::kLaunchExtension));
  }
  std::ranges::stable_sort(ranks, {}, [](const Rank& rank) { return rank.file.launch->rank; });
  return ranks;
}

std::vector<Task> TasksOf(std::vector<Rank>& ranks) {
  std::vector<Task> tasks;
  for (Rank& rank : ranks) {
    const auto& images = *rank.images;
    if (images.empty()) tasks.push_back({&rank});
    for (const auto& [serial, file] : images) {
      tasks.push_back({&rank, serial, &file, serial == images.begin()->first,
                       serial == images.rbegin()->first});
    }
  }
  return tasks;
}

}  // namespace

BuildMemory::BuildMemory()
    : modules(std::make_unique<ModuleTable>(/*has_spare_cpu=*/WorkerCount() > 1)) {}

BuildMemory::~BuildMemory() = default;

absl::Status BuildProfile(const RunFiles& files, Database& database, const Progress& progress,
                          BuildMemory* memory) {
  if (!database.status().ok()) return database.status();
  PrepareHeap();
  std::optional<BuildMemory> own;
  Build build(files, database, progress, memory != nullptr ? *memory : own.emplace());
  absl::StatusOr<std::vector<Rank>> ranks = ReadRanks(build);
  if (!ranks.ok()) return ranks.status();
  build.tables.AddRanks(*ranks);
  build.tables.catalog.run.recordings = files.digest;
  std::vector<Task> tasks = TasksOf(*ranks);
  for (Task& task : tasks) {
    if (memory != nullptr && task.file != nullptr) task.kept = &memory->recordings[task.file->name];
  }
  RunTasks(tasks.size(), build.workers,
           [&](std::size_t number) { ImageBuilder(build, tasks[number], number).Run(); });
  if (!build.status.ok()) return build.status;
  build.call_writer.Finish(build.tables.calls.lists());
  return build.tables.Finish(build.writer);
}

}  // namespace stallprof::profile
