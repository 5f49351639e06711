#include "tests/fuzz/targets.h"

#include <absl/strings/match.h>

#include <fstream>
#include <sstream>

#include "analysis/diff/diff.h"
#include "analysis/views.h"
#include "profile/builder.h"
#include "profile/merge/merge.h"
#include "report/exports/exports.h"
#include "report/formats.h"
#include "report/page/page.h"
#include "tests/scratch_directory.h"

namespace stallprof::fuzz {
namespace {

using profile::Database;

absl::Status ShowEveryView(const analysis::Selection& selection) {
  constexpr report::Terminal kTerminal{100, false};
  std::ostringstream out;
  report::WriteFirstScreen(selection, "run", kTerminal, out);
  for (const analysis::View& view : analysis::Views()) {
    const analysis::Selection chosen = view.is_about_data ? selection.ForData() : selection;
    analysis::Table table = view.Make(chosen);
    if (!chosen.status().ok()) return Explained(chosen.status());
    if (view.make_overview != nullptr && !table.rows.empty()) view.make_overview(table);
    analysis::KeepTop(table, 5);
    report::WriteText(table, kTerminal, out);
    report::WriteJson(view.name, table, chosen, out);
    report::WriteCsv(table, out);
  }
  report::WriteFolded(selection, out);
  report::WritePprof(selection, out);
  report::WritePerfetto(selection, out);
  report::ProfilePage(selection, "run", /*has_source=*/false);
  return Explained(selection.status());
}

}  // namespace

std::uint64_t Choices::Number() {
  const auto kind = Take<std::uint8_t>();
  const std::uint64_t small = Take<std::uint8_t>();
  switch (kind % 4) {
    case 0:
      return small;
    case 1:
      return -small;
    case 2:
      return (std::uint64_t{1} << (small % 64)) - small / 64 + 1;
    default:
      return Take<std::uint64_t>();
  }
}

std::filesystem::path EmptyDirectory() {
  static const ScratchDirectory scratch;
  std::filesystem::path directory = scratch.path() / "input";
  std::filesystem::remove_all(directory);
  std::filesystem::create_directory(directory);
  return directory;
}

std::string ReadWhole(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  return content.str();
}

std::filesystem::path WriteWhole(const std::filesystem::path& path, std::string_view content) {
  std::ofstream(path) << content;
  return path;
}

absl::Status Explained(const absl::Status& outcome) {
  if (outcome.ok() || absl::StrContains(outcome.message(), '\n')) return absl::OkStatus();
  return absl::InternalError("an error has no remedy: " + std::string(outcome.message()));
}

absl::Status UseInEveryWay(absl::FunctionRef<absl::StatusOr<profile::Profile>()> open,
                           bool with_filter) {
  absl::StatusOr<profile::Profile> profile = open();
  if (!profile.ok()) return Explained(profile.status());
  analysis::Filter filter;
  if (with_filter) filter.from_ns = 1;  // So that the samples are read, and not their totals.
  const auto selection = analysis::Selection::Make(*profile, filter);
  if (is_hasty && selection.ok()) {
    analysis::ViewNamed("functions").Make(*selection);
    return Explained(selection->status());
  }
  absl::Status found = selection.ok() ? ShowEveryView(*selection) : Explained(selection.status());

  auto repeats = profile::RepeatsOf(*profile);
  if (!repeats.ok()) return Explained(repeats.status());
  analysis::ComparedRun run{"run", *std::move(profile), *std::move(repeats)};
  found.Update(Explained(analysis::Compare(run, run, {"functions", filter}).status()));

  std::vector<profile::NamedProfile> twice;
  twice.emplace_back("first", std::move(run.profile));
  twice.emplace_back("second", *open());
  // Otherwise it is refused, as the same run.
  const_cast<profile::Run&>(twice[1].second.catalog().run).start_unix_ns ^= 1;
  Database merged("", Database::Mode::kInMemory);
  using enum profile::Merging;
  found.Update(
      Explained(MergeProfiles(std::move(twice), with_filter ? kJoinEvents : kAverage, merged)));
  return found;
}

absl::Status BuildAndUse(const std::filesystem::path& run, bool with_filter) {
  Database built("", Database::Mode::kInMemory);
  const absl::Status status = profile::BuildProfile(*profile::ListRunFiles(run), built, {});
  if (!status.ok()) return Explained(status);
  const profile::Blob image = built.Image();
  const auto open = [&image] {
    return profile::Profile::Load(std::make_unique<Database>(image), "built");
  };
  // Whatever the records say, the builder must not write what its reader refuses.
  if (absl::Status loaded = open().status(); !loaded.ok()) return loaded;
  return UseInEveryWay(open, with_filter);
}

}  // namespace stallprof::fuzz
