#include "profile/run_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "profile/loop_table.h"

namespace stallprof::profile {
namespace {

const char* KindOfMemory(const HeapEvent& named, const ProcessLog& log, const ModuleMap& modules) {
  if (modules.Holding(named.address, named.time_ns) != nullptr) return "static";
  const bool is_on_stack = std::ranges::any_of(log.threads, [&named](const LoggedThread& thread) {
    return named.address >= thread.start.stack_low && named.address < thread.start.stack_high;
  });
  return is_on_stack ? "stack" : "heap";
}

const LoggedModule* ProgramOf(const ProcessLog& log) {
  for (const auto& [id, module] : log.modules) {
    if (module.record.role == recording::ModuleRecord::kProgram) return &module;
  }
  return nullptr;
}

}  // namespace

Id RunTables::AddEvent(const recording::SampledEvent& event) {
  const auto known = std::ranges::find(catalog.events, event.name, &Event::name);
  if (known != catalog.events.end()) return static_cast<Id>(known - catalog.events.begin());
  catalog.events.push_back({event.name, event.source, event.counts_time, event.sees_kernel,
                            static_cast<std::int64_t>(event.period), event.description,
                            event.is_partial});
  return static_cast<Id>(catalog.events.size() - 1);
}

void RunTables::AddRanks(std::vector<Rank>& ranks) {
  Run& run = catalog.run;
  const recording::Launch& first = *ranks.front().file.launch;
  run.command = first.command;
  run.ranks = first.parallel ? std::ssize(ranks) : 0;
  run.imported = first.imported;
  run.traced = first.trace_limit_bytes != 0;
  run.start_unix_ns = std::numeric_limits<std::int64_t>::max();
  for (const Rank& rank : ranks) {
    run.start_unix_ns =
        std::min(run.start_unix_ns, static_cast<std::int64_t>(rank.file.launch->start_unix_ns));
  }
  for (Rank& rank : ranks) {
    const recording::Launch& launch = *rank.file.launch;
    rank.clock_offset_ns =
        static_cast<std::int64_t>(launch.start_unix_ns - launch.start_ns - run.start_unix_ns);
    for (const recording::SampledEvent& event : launch.events) {
      rank.events.push_back(AddEvent(event));
    }
    rank.groups = counts.AddLaunch(launch);
  }
}

void RunTables::BeginRank(Rank& rank, const std::filesystem::path& directory) {
  for (const std::string& remark : rank.file.launch->remarks) notes.Add(remark);
  const auto& images = *rank.images;
  for (auto image = images.rbegin(); images.size() > 1 && image != images.rend(); ++image) {
    const absl::StatusOr<ProcessLog> head =
        ReadProcessLog(directory / image->second.name, /*max_chunks=*/1);
    if (head.ok() && head->start) rank.forks.emplace(head->start->forked_from, *head->start);
  }
}

void RunTables::EndRank(Rank& rank) {
  const recording::Launch& launch = *rank.file.launch;
  Run& run = catalog.run;
  run.budget = launch.from_outside ? 0 : launch.budget;
  rank.inherited.clear();
  buckets.EndRank();
  notes.AddLaunch(rank.file, rank.thread_cpu_ns);
  if (rank.images->empty() && rank.file.outcome && launch.notes.empty() &&
      rank.file.outcome->notes.empty()) {
    notes.Add(
        "No process was sampled: the program never loaded the sampler, or its recordings "
        "were removed.");
  }
  if (rank.file.outcome) {
    run.wall_ns = std::max(run.wall_ns, rank.RunTime(rank.file.outcome->end_ns));
    run.estimated_ns += static_cast<std::int64_t>(rank.file.outcome->counting_ns);
    for (const recording::CallCount& own : rank.file.outcome->call_counts) {
      catalog.call_counts.push_back(
          {launch.rank, own.function, own.file.substr(own.file.rfind('/') + 1),
           static_cast<std::int64_t>(own.count), own.is_throttled, own.source});
    }
    // It is compared with the threads' time, so it counts only if all of that was recorded.
    if (rank.file.outcome->unwritten_samples == 0) {
      run.profiler_ns += static_cast<std::int64_t>(rank.file.outcome->launcher_cpu_ns);
      run.launcher_ns += static_cast<std::int64_t>(rank.file.outcome->launcher_cpu_ns);
    }
  }
}

void RunTables::AddProcess(Rank& rank, const ProcessLog& log) {
  const recording::Launch& launch = *rank.file.launch;
  const LoggedModule* program = ProgramOf(log);
  catalog.run.wall_ns = std::max(catalog.run.wall_ns, rank.RunTime(log.last_seen_ns));
  std::int64_t& images = rank.images_by_pid[log.start->pid];
  if (log.start->forked_from != 0) images = 0;
  // Under `stallprof run mpirun`, only MPI itself knows the ranks.
  std::optional<std::int64_t> number;
  if (launch.parallel) {
    number = launch.rank;
  } else if (log.calls.world && log.calls.world->ranks > 1) {
    number = log.calls.world->rank;
    ++catalog.run.ranks;
  }
  catalog.processes.push_back(
      {launch.host, number, log.start->pid, images++, program == nullptr ? "" : program->path});
  for (const LoggedThread& thread : log.threads) {
    // The exact total is split as the ticks fell, which is what getrusage does.
    const auto since_start = [&thread](std::uint64_t recording::CpuClocks::*clock) {
      return static_cast<double>(thread.clocks.*clock) -
             static_cast<double>(thread.start.clocks.*clock);
    };
    const double kernel_ticks = since_start(&recording::CpuClocks::kernel_tick_ns);
    const double ticks = kernel_ticks + since_start(&recording::CpuClocks::user_tick_ns);
    const double total_ns = since_start(&recording::CpuClocks::total_ns);
    const auto kernel_ns =
        static_cast<std::int64_t>(ticks > 0 ? total_ns * kernel_ticks / ticks : 0);
    // Where the recording is cut short, a thread is known only up to its last clock reading.
    const bool lived_on = !thread.ended && log.end_noticed_ns;
    const std::int64_t end_ns = rank.RunTime(lived_on ? log.last_seen_ns : thread.last_seen_ns);
    catalog.threads.push_back({static_cast<Id>(catalog.processes.size() - 1),
                               static_cast<std::int64_t>(thread.start.tid), thread.name,
                               rank.RunTime(thread.start.time_ns), end_ns,
                               static_cast<std::int64_t>(total_ns) - kernel_ns, kernel_ns,
                               static_cast<std::int64_t>(thread.paused.wall_ns),
                               static_cast<std::int64_t>(thread.paused.cpu_ns), thread.queued_ns});
    rank.thread_cpu_ns += static_cast<std::int64_t>(total_ns);
    catalog.run.profiler_ns += static_cast<std::int64_t>(thread.sampler_ns);
    catalog.run.estimated_ns += static_cast<std::int64_t>(thread.estimated_ns);
  }
}

Heap RunTables::BuildHeap(Rank& rank, std::uint32_t serial, ProcessLog& log,
                          const ModuleMap& modules) {
  const recording::Launch& launch = *rank.file.launch;
  std::vector<double> site_bytes(log.sites.size());
  for (const HeapEvent& event : log.heap_events) {
    if (event.kind != HeapEvent::Kind::kAllocate && event.kind != HeapEvent::Kind::kMap) continue;
    site_bytes[event.site] += static_cast<double>(event.bytes) * event.weight;
  }
  std::vector<std::optional<BucketKey>> site_buckets(log.sites.size());
  std::vector<std::optional<BucketKey>> named_buckets(log.data_names.size());
  Heap heap(
      std::move(log.heap_events), std::move(rank.inherited[serial]), launch.page_bytes,
      [&](const HeapEvent& event) {
        if (event.kind == HeapEvent::Kind::kMapFile) {
          return buckets.ForMappedFile(log.mapped_files[event.site]);
        }
        if (event.kind == HeapEvent::Kind::kName) {
          std::optional<BucketKey>& named = named_buckets[event.site];
          if (!named) {
            named = buckets.ForName(log.data_names[event.site], KindOfMemory(event, log, modules));
          }
          return *named;
        }
        std::optional<BucketKey>& bucket = site_buckets[event.site];
        if (!bucket) {
          const std::vector<CodeAddress> frames = modules.Translate(log.sites[event.site]);
          bucket =
              buckets.ForSite(frames, event.kind == HeapEvent::Kind::kMap, site_bytes[event.site]);
          heaps.NotePath(*bucket, frames, site_bytes[event.site]);
        }
        return *bucket;
      });
  for (const auto& [bucket, peak] : heap.peaks()) buckets.NotePeak(bucket, peak.size);
  const auto [first_fork, last_fork] = rank.forks.equal_range(serial);
  for (auto fork = first_fork; fork != last_fork; ++fork) {
    rank.inherited[fork->second.serial] = heap.AliveAt(fork->second.time_ns);
  }
  if (launch.heap_tracked) NoteHiddenHeap(log, modules);
  return heap;
}

void RunTables::NoteHiddenHeap(const ProcessLog& log, const ModuleMap& modules) {
  const LoggedModule* program = ProgramOf(log);
  if (program == nullptr) return;
  const Id module = modules.Find(recording::MakeFrame(program->record.id, 0))->module;
  const binary::Binary* file =
      checked_programs_.insert(module).second ? code.BinaryOf(module) : nullptr;
  if (file == nullptr) return;
  const binary::ElfFile& elf = file->elf();
  if (elf.Exports("malloc") || elf.Needs("libasan") || elf.Needs("libtsan") ||
      elf.Needs("liblsan")) {
    notes.Add(fmt::format(
        "{} has its own malloc or a sanitizer's, so its heap blocks were not tracked. Link the "
        "allocator as a shared library, and profile a build without sanitizers.",
        catalog.modules[module].name));
  }
}

absl::Status RunTables::Finish(ProfileWriter& writer) {
  code.loops().Finish();
  heaps.Finish([&writer](const HeapSite& site) { writer.AddHeapSite(site); });
  buckets.Finish();
  for (const std::string& note : counts.Notes()) notes.Add(note);
  for (const std::string& problem : code.modules().Problems()) notes.Add(problem);
  notes.Finish(catalog);
  return writer.Finish(catalog);
}

}  // namespace stallprof::profile
