#include "analysis/calls.h"

#include <fmt/format.h>

#include <algorithm>

#include "profile/call_reader.h"
#include "profile/frame_roles.h"

namespace stallprof::analysis {

using profile::Id;
using profile::kNoId;

bool IsRuntime(const profile::Catalog& catalog, const profile::Location& location) {
  if (location.file != kNoId && binary::IsStandardHeader(catalog.files[location.file])) return true;
  const Id module = catalog.functions[location.function].module;
  return module != kNoId && (profile::IsLanguageLibrary(catalog.modules[module].name) ||
                             catalog.modules[module].name.starts_with("libstallprof"));
}

std::int64_t TimeByKind::Sum(absl::FunctionRef<bool(recording::CallKind)> counts) const {
  std::int64_t sum = 0;
  for (std::size_t kind = 0; kind < ns_.size(); ++kind) {
    if (counts(static_cast<recording::CallKind>(kind))) sum += ns_[kind];
  }
  return sum;
}

Calls::Calls(const Selection& selection) : selection_(selection) {
  absl::StatusOr<profile::CallLists> lists = profile::ReadCallLists(selection.profile());
  selection.Check(lists.status());
  if (lists.ok()) lists_ = *std::move(lists);
}

bool Calls::AreTimed() const {
  return !lists_.kinds.empty() &&
         std::ranges::any_of(selection_.catalog().modules, [](const profile::Module& module) {
           return module.name.starts_with("libstallprof-sampler");
         });
}

void Calls::ForEach(
    absl::FunctionRef<void(const profile::CallRow&, const profile::CallSite&)> visit) const {
  selection_.Check(
      profile::ForEachCallRow(selection_.profile(), lists_, [&](const profile::CallRow& row) {
        const profile::CallSite& site = lists_.sites[row.site];
        if (selection_.threads()[row.thread] && selection_.PassesPath(site.path)) visit(row, site);
      }));
}

std::vector<TimeByKind> Calls::ByThread() const {
  std::vector<TimeByKind> times(selection_.catalog().threads.size());
  for (const profile::CallTime& time : lists_.times) times[time.thread][time.kind()] += time.ns;
  return times;
}

std::vector<std::string> Calls::Notes() const {
  if (!selection_.has_time_filter() && !selection_.has_data_filter() &&
      selection_.regions().empty()) {
    return {};
  }
  return {
      "Totals of calls are of the whole run: --from, --until, --region and --data do not apply."};
}

std::vector<bool> PathsUnder(const profile::Catalog& catalog,
                             absl::FunctionRef<bool(const profile::Location&)> test) {
  std::vector<bool> passes;
  passes.reserve(catalog.locations.size());
  for (const profile::Location& location : catalog.locations) passes.push_back(test(location));
  std::vector<bool> paths;
  paths.reserve(catalog.paths.size());
  for (const profile::Path& path : catalog.paths) {
    paths.push_back(passes[path.location] || (path.parent != kNoId && paths[path.parent]));
  }
  return paths;
}

// What the runtime does by itself, such as flushing at exit, keeps its outermost function.
Id OwnPart(const profile::Catalog& catalog, Id path) {
  for (Id inner = path; path != kNoId; inner = std::exchange(path, catalog.paths[path].parent)) {
    const profile::Location& location = catalog.locations[catalog.paths[path].location];
    const std::string& name = catalog.functions[location.function].name;
    if (name.starts_with("__libc_start") || name == "start_thread" || name == "_start") {
      return inner;
    }
    const bool is_own =
        !IsRuntime(catalog, location) && name != "<kernel>" && name != "<stallprof>";
    if (is_own || catalog.paths[path].parent == kNoId) break;
  }
  return path;
}

std::string PathText(const profile::Catalog& catalog, Id path) {
  std::string text;
  for (; path != kNoId; path = catalog.paths[path].parent) {
    const profile::Location& location = catalog.locations[catalog.paths[path].location];
    const std::string& name = catalog.functions[location.function].name;
    if (!text.empty() && (name.starts_with("__libc_start") || name == "start_thread")) break;
    text += (text.empty() ? "" : " < ") + name;
    if (location.file != kNoId && location.line != 0) {
      const std::string& file = catalog.files[location.file];
      text += fmt::format(" ({}:{})", file.substr(file.rfind('/') + 1), location.line);
    }
    if (name == "main") break;
  }
  return text;
}

}  // namespace stallprof::analysis
