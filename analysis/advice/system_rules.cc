// Bound by the allocator, the kernel or files; and leaks.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/advice/rules.h"
#include "analysis/heap_figures.h"
#include "analysis/views.h"
#include "profile/frame_roles.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

std::vector<bool> PathsInAllocator(const profile::Catalog& catalog) {
  return PathsUnder(catalog, [&catalog](const profile::Location& location) {
    const std::string& name = catalog.functions[location.function].name;
    return name.starts_with("operator new") || name.starts_with("operator delete") ||
           profile::RoleOf(ModuleNameOf(catalog, location), name, "") ==
               profile::FrameRole::kAllocator;
  });
}

// The file that takes the longest.
struct SlowFile {
  std::string path;
  std::string site;
  double seconds = 0;
  std::int64_t calls = 0;
  std::int64_t bytes = 0;
  bool is_written = false;
  bool is_in_statements = false;  // Of Fortran, and not in the calls that they make.
};

}  // namespace

void FindAllocation(const Facts& facts, Findings& findings) {
  if (!facts.HasTime()) return;
  std::vector<bool> paths = PathsInAllocator(facts.catalog());
  const OwnCost cost = CostOf(facts, paths);
  if (!facts.Exceeds(cost.share, kNotableShare)) return;
  // Where a block is freed, nothing can be changed.
  std::vector<bool> allocating =
      PathsUnder(facts.catalog(), [&](const profile::Location& location) {
        const std::string& name = facts.catalog().functions[location.function].name;
        return name.find("free") != std::string::npos || name.starts_with("operator delete");
      });
  for (std::size_t path = 0; path < paths.size(); ++path)
    allocating[path] = paths[path] && !allocating[path];
  const OwnCost source = CostOf(facts, allocating);
  const OwnCost& main = source.path != kNoId ? source : cost;
  const CodePlace place = PlaceOfPath(facts.catalog(), main.path);
  const bool is_spread = main.path_share < main.share / 4;
  findings.push_back(
      {.hypothesis = "allocation",
       .finding = "allocator time",
       .place = place,
       .share = cost.share * facts.cpu_share,
       .evidence = fmt::format(
           "{} of the CPU time goes to allocating and freeing, {} {}.", FormatPercent(cost.share),
           is_spread ? "from many places, led by" : "most of all in", place.text),
       .action = is_spread
                     ? "Preload a faster allocator, such as jemalloc or mimalloc."
                     : "Allocate these blocks once, outside the loop, and reuse them, or take "
                       "them from a pool.",
       .view = "heap",
       .part_of = SamplesOn(std::move(paths))});
}

// The kernel is entered by a system call, which the C library makes, or else by a page fault.
void FindKernelTime(const Facts& facts, Findings& findings) {
  if (!facts.HasTime()) return;
  const profile::Catalog& catalog = facts.catalog();
  const profile::Profile& profile = facts.selection.profile();
  const std::vector<bool> in_allocator = PathsInAllocator(catalog);
  const std::vector<bool> in_call = PathsInCalls(
      catalog, facts.calls, [](recording::CallKind kind) { return !recording::IsScope(kind); });
  std::vector<bool> calls(catalog.paths.size());
  std::vector<bool> faults(catalog.paths.size());
  for (Id path = 0; path < catalog.paths.size(); ++path) {
    const Id parent = catalog.paths[path].parent;
    if (profile.FunctionOf(path).name != "<kernel>" || parent == kNoId || in_allocator[path] ||
        in_call[path] || profile.FunctionOf(parent).module == kNoId) {
      continue;
    }
    const std::string_view module = ModuleNameOf(catalog, profile.LocationOf(parent));
    const std::string& name = profile.FunctionOf(parent).name;
    const bool copies =
        name.find("mem") != std::string::npos || name.find("+0x") != std::string::npos;
    const bool is_call =
        (module.starts_with("libc.") || module.starts_with("libc-") ||
         module.starts_with("libpthread") || module.find("vdso") != std::string::npos) &&
        !copies;
    (is_call ? calls : faults)[path] = true;
  }
  for (const bool is_call : {true, false}) {
    const OwnCost cost = CostOf(facts, is_call ? calls : faults);
    if (!facts.Exceeds(cost.share, kNotableShare) || cost.path_share < cost.share / 4) continue;
    const CodePlace place = PlaceOfPath(catalog, cost.path);
    findings.push_back(
        {.hypothesis = "kernel",
         .finding = is_call ? "system calls" : "page faults",
         .place = place,
         .share = cost.share * facts.cpu_share,
         .evidence = fmt::format(
             "{} of the CPU time goes to {}, most of all {}in {}.", FormatPercent(cost.share),
             is_call ? "system calls" : "the kernel between system calls, as for page faults",
             is_call ? "to " + Brief(cost.callee) + " " : "", place.text),
         .action = is_call
                       ? "Make fewer of them: call once outside the loop, or once for many items."
                       : "Fresh memory costs a fault for each page: reuse it rather than "
                         "allocate it again, or put it on huge pages.",
         .view = "callers",
         .command = is_call ? "" : facts.Command("run -e page-faults"),
         .is_hint = !is_call,
         .part_of = SamplesOn(std::move(is_call ? calls : faults))});
  }
}

// Waiting for a pipe, a socket or a terminal is waiting for someone else.
void FindFileTime(const Facts& facts, Findings& findings) {
  constexpr std::int64_t kManyCalls = 1000;
  constexpr std::int64_t kSmallCallBytes = 4000;
  const double least = std::max(kNotableShare * facts.life, kNotableSeconds);
  double all = 0;
  for (const profile::CallTime& time : facts.calls.lists().times) {
    if (recording::IsIo(time.kind())) all += static_cast<double>(time.ns) / 1e9;
  }
  if (all < least || !facts.calls.Notes().empty()) return;
  const Table files = IoView(facts.selection);
  SlowFile worst;
  double seconds = 0;
  for (const std::vector<Cell>& row : files.rows) {
    const auto number = [&](const char* key) { return files.Get<std::int64_t>(row, key); };
    const auto& path = files.Get<std::string>(row, "path");
    const auto* site = files.Find<std::string>(row, "site");
    const auto* statements = files.Find<double>(row, "statement_seconds");
    const double in_calls = files.Get<double>(row, "seconds");
    const double longest = std::max(in_calls, statements == nullptr ? 0 : *statements);
    if (!path.starts_with('/') || path.starts_with("/dev/pts/") || site == nullptr) continue;
    seconds += longest;
    if (worst.seconds >= longest) continue;
    const bool converts = longest > 2 * in_calls;
    worst = {path,
             *site,
             longest,
             number(converts ? "statements" : "calls"),
             number("bytes_read") + number("bytes_written"),
             number("bytes_written") >= number("bytes_read"),
             converts};
  }
  if (seconds < least) return;
  const profile::Catalog& catalog = facts.catalog();
  CodePlace place{Brief(worst.site.substr(0, worst.site.find(" < ")))};
  for (const profile::CallSite& site : facts.calls.lists().sites) {
    if (!recording::IsIo(site.kind())) continue;
    const CodePlace own = PlaceOfPath(catalog, OwnPart(catalog, site.path));
    if (own.text == place.text) place = own;
  }
  const bool is_piecemeal =
      worst.calls >= kManyCalls && worst.bytes / worst.calls < kSmallCallBytes;
  const double share = std::min(seconds / facts.life, 1.0);
  const char* calls = worst.is_written ? "writes" : "reads";
  findings.push_back(
      {.hypothesis = "I/O",
       .finding = !is_piecemeal      ? "file time"
                  : worst.is_written ? "small writes"
                                     : "small reads",
       .place = place,
       .share = share,
       .evidence = fmt::format(
           "{} of the time goes to files, most of all to {}: {} for {} in {} {}, from {}.",
           FormatPercent(share), Brief(worst.path), FormatSeconds(worst.seconds),
           FormatBytes(static_cast<double>(worst.bytes)), FormatCount(worst.calls),
           worst.is_in_statements ? "statements" : "calls", place.text),
       .action =
           worst.is_in_statements
               ? "Move whole arrays in one statement, and make the file unformatted."
           : is_piecemeal
               ? fmt::format("Buffer these {} into fewer and larger calls, and flush, open and "
                             "close less often.",
                             calls)
               : "Move less, sync less often, or use a faster file system.",
       .view = "io",
       .part_of = SamplesOn(PathsInCalls(catalog, facts.calls, recording::IsIo))});
}

void FindLeak(const Facts& facts, Findings& findings) {
  const std::optional<LeakFinding> leak = FindLikelyLeak(facts.selection);
  if (!leak) return;
  const profile::Catalog& catalog = facts.catalog();
  const profile::Bucket& bucket = catalog.buckets[leak->bucket];
  const std::string function = bucket.name.substr(0, bucket.name.find(" <"));
  Advice advice{
      .hypothesis = "allocation",
      .finding = "leak",
      .place = {Brief(bucket.site.substr(0, bucket.site.find(" < "))), kNoId, bucket.file,
                bucket.line},
      .evidence = fmt::format("{} grows by about {} a second, and about {} of it was never freed.",
                              DataName(bucket), FormatBytes(leak->bytes_per_second),
                              FormatBytes(leak->leaked_bytes.value)),
      .action = "Fix this leak, if it is one: free those blocks when they are done with.",
      .view = "heap",
      .bucket = leak->bucket};
  for (Id id = 0; id < catalog.locations.size(); ++id) {
    const profile::Location& location = catalog.locations[id];
    const std::string& name = catalog.functions[location.function].name;
    if (location.file != bucket.file || location.line != bucket.line || !function.starts_with(name))
      continue;
    advice.place.function = location.function;
  }
  if (bucket.file != kNoId) {
    const std::string& file = catalog.files[bucket.file];
    advice.place.text = fmt::format("{} ({}:{})", Brief(function.substr(0, function.find(" ("))),
                                    file.substr(file.rfind('/') + 1), bucket.line);
  }
  std::erase_if(findings, [&](const Advice& other) {
    const bool is_its_cost = other.bucket == leak->bucket ||
                             std::string_view(other.finding) == "page faults" ||
                             (std::string_view(other.hypothesis) == "allocation" &&
                              other.place.function == advice.place.function);
    if (is_its_cost) advice.share += other.share;
    return is_its_cost;
  });
  findings.push_back(std::move(advice));
}

}  // namespace stallprof::analysis
