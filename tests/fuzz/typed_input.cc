// What users type.
#include "analysis/areas/area.h"
#include "events/formula.h"
#include "events/metric_book.h"
#include "events/rate.h"
#include "fleet/settings.h"
#include "simulate/rules/probe_rule.h"
#include "simulate/rules/what_if_rule.h"
#include "tests/fuzz/targets.h"

namespace stallprof::fuzz {
namespace {

using events::Formula;

absl::Status UseFormula(const Formula& formula) {
  formula.Evaluate(
      [](const std::string& name) { return Formula::Value{static_cast<double>(name.size() - 1)}; });
  formula.LinearTerms();
  formula.Substitute([&formula](const std::string&) { return &formula; }).IgnoreError();
  const absl::StatusOr<Formula> again = Formula::Parse(formula.Text());
  if (again.ok() && again->Text() != formula.Text()) {
    return absl::InternalError(formula.Text() + " came back as " + again->Text());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Languages(std::string_view input) {
  const std::string text(input);
  simulate::Machine machine;
  for (std::size_t level = 0; level < machine.levels.size(); ++level) {
    machine.levels[level] = simulate::UsualLevel(level);
    machine.levels[level]->bytes = std::uint64_t{1} << (20 + level);
  }
  simulate::Names names;
  absl::Status found = Explained(simulate::ParseProbe(text, machine, names).status());
  found.Update(Explained(simulate::ParseWhatIf(text, machine, names).status()));
  if (const auto formula = Formula::Parse(input); formula.ok()) found.Update(UseFormula(*formula));
  if (const auto rate = events::ParseRate(input); rate.ok() && rate->value == 0) {
    found.Update(absl::InternalError("a rate of zero"));
  }
  simulate::ParseBytes(input);
  fleet::ParseAge(text);
  return found;
}

absl::Status TypedFiles(std::string_view input) {
  const std::filesystem::path directory = EmptyDirectory();
  const std::filesystem::path path = WriteWhole(directory / "typed.toml", input);
  absl::Status found = Explained(analysis::ReadAreas({path}).status());
  found.Update(Explained(simulate::ReadMachine(path).status()));
  found.Update(Explained(fleet::ReadSettings(path, {}).status()));
  create_directory(directory / "own");
  WriteWhole(directory / "own/generic.toml",
             "family = \"generic\"\n[events]\ncycles = \"cycles\"\n");
  found.Update(
      Explained(events::LoadMetricBook({"some-cpu"}, {directory / "own", {path}}).status()));
  return found;
}

}  // namespace stallprof::fuzz
