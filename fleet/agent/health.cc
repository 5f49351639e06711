#include "fleet/agent/health.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace stallprof::fleet {

std::string Health::Text() const {
  std::string text;
  const auto describe = [&text](std::string_view name, const char* help) {
    text += fmt::format("# HELP stallprof_agent_{0} {1}\n# TYPE stallprof_agent_{0} {2}\n", name,
                        help, name.ends_with("_total") ? "counter" : "gauge");
  };
  const auto add = [&](const char* name, const char* help, auto value) {
    describe(name, help);
    text += fmt::format("stallprof_agent_{} {}\n", name, value);
  };
  const auto add_by_store = [&](const char* name, const char* help,
                                std::int64_t Sender::Figures::*figure) {
    describe(name, help);
    for (std::size_t i = 0; i < stores.size(); ++i) {
      text += fmt::format("stallprof_agent_{}{{store=\"{}\"}} {}\n", name, i, stores[i].*figure);
    }
  };
  add("updated_timestamp_seconds", "When this was written.", UnixSeconds());
  add("rate_hertz", "Samples in a second of each busy CPU.", hertz);
  add("samples_total", "Samples that were kept.", sampled.samples);
  add("truncated_samples_total", "Those whose call path is not whole.", sampled.truncated);
  add("lost_records_total", "Records that the kernel had no room for.", sampled.lost_records);
  add("cpu_seconds_total", "CPU time of the agent and its helpers.", cpu_seconds);
  add("resident_bytes", "Its memory, with the kernel's rings.", memory_bytes);
  add("processes", "Processes that it follows.", processes);
  add("errands", "Looks at processes and files that have not ended; many mean a hung file system.",
      errands);
  add("counting", "1 while it holds hardware counters.", is_counting ? 1 : 0);
  add("counter_handovers_total", "Times that it left them to a job.", counter_handovers);
  add("binaries_read_total", "Builds whose names were read.", digests.made);
  add("binaries_failed_total", "Files that were damaged, or took too long.", digests.failed);
  add("spool_batches", "Batches that some store lacks.", spool.batches);
  add("spool_bytes", "Their size.", spool.bytes);
  add("dropped_batches_total", "Batches lost to a full spool or disk, or to damage.",
      spool.dropped);
  add_by_store("delivered_batches_total", "Batches that a store took.",
               &Sender::Figures::delivered);
  add_by_store("failed_deliveries_total", "Tries that failed.", &Sender::Figures::failures);
  add_by_store("delivered_timestamp_seconds", "When it last took one.",
               &Sender::Figures::last_delivery);
  return text;
}

double OwnCpuSeconds() {
  double seconds = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    getrusage(who, &usage);
    for (const timeval time : {usage.ru_utime, usage.ru_stime}) {
      seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    }
  }
  return seconds;
}

double OwnMemoryBytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

}  // namespace stallprof::fleet
