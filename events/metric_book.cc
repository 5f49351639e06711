#include "events/metric_book.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <utility>

#include "events/formula.h"
#include "events/metric_layers.h"
#include "events/spelling.h"

namespace stallprof::events {
namespace {

using Kind = MetricFile::Kind;

constexpr std::string_view kEveryMetric = "*";
constexpr std::size_t kLongestChain = 50;  // Of definitions that use one another.

std::string_view Noun(Kind kind) {
  constexpr std::array kNouns = {"an event", "a quantity", "a metric", "a preset"};
  return kNouns.at(static_cast<std::size_t>(kind));
}

// Lays files over one another, then expands what is left into a book. The files must outlive it.
class FormulaResolver {
 public:
  explicit FormulaResolver(const Cpu& cpu)
      : constants_{{"sve_bits", Formula::Constant(cpu.sve_bits)},
                   {"threads_per_core", Formula::Constant(cpu.threads_per_core)}} {}

  absl::Status Add(const MetricFile& file) {
    if (!file.family.empty()) book_.family = file.family;
    for (const MetricFile::Entry& entry : file.entries) {
      if (absl::Status allowed = CheckMayDefine(file, entry); !allowed.ok()) return allowed;
      const auto [place, is_new] = symbols_.try_emplace(entry.name);
      Symbol& symbol = place->second;
      if (is_new) order_.push_back(&symbol);
      symbol.file = &file;
      symbol.entry = &entry;
      symbol.layer = layers_;
      symbol.unit = entry.unit.value_or(symbol.unit);
      symbol.description = entry.description.value_or(symbol.description);
    }
    for (const MetricFile::Group& group : file.groups) {
      const auto [place, is_new] = group_places_.try_emplace(group.group.name, groups_.size());
      if (is_new) groups_.emplace_back();
      groups_[place->second] = {&file, &group};
    }
    ++layers_;
    return absl::OkStatus();
  }

  absl::StatusOr<MetricBook> Finish() && {
    for (Symbol* symbol : order_) {
      absl::Status added =
          symbol->entry->kind == Kind::kEvent ? AddEvent(*symbol) : AddDefinition(*symbol);
      if (!added.ok()) return added;
    }
    for (const auto& [file, group] : groups_) {
      if (absl::Status added = AddGroup(*file, *group); !added.ok()) return added;
    }
    return std::move(book_);
  }

 private:
  // The last definition of a name.
  struct Symbol {
    absl::Status Error(std::string_view cause, std::string_view remedy) const {
      return file->Error(entry->line, cause, remedy);
    }

    const MetricFile* file = nullptr;
    const MetricFile::Entry* entry = nullptr;
    int layer = 0;
    std::string unit;
    std::string description;
    // Expand sets one of these, unless this is an event.
    std::optional<Formula> expansion;
    std::string reason;
  };

  Symbol* Find(const std::string& name) {
    const auto found = symbols_.find(name);
    return found == symbols_.end() ? nullptr : &found->second;
  }

  std::vector<std::string> NamesOf(std::initializer_list<Kind> kinds) const {
    std::vector<std::string> names;
    for (const Symbol* symbol : order_) {
      if (std::find(kinds.begin(), kinds.end(), symbol->entry->kind) != kinds.end()) {
        names.push_back(symbol->entry->name);
      }
    }
    return names;
  }

  absl::Status CheckMayDefine(const MetricFile& file, const MetricFile::Entry& entry) {
    const std::string& name = entry.name;
    const bool is_fixed_event = name == "cycles" || name == "instructions";
    if (IsClock(name) || constants_.contains(name) ||
        (is_fixed_event &&
         (!absl::EqualsIgnoreCase(entry.event.code, name) || !entry.event.leader.empty()))) {
      return file.Error(entry.line, fmt::format("'{}' is built in and cannot be changed", name),
                        "Choose another name.");
    }
    // Events and quantities may replace each other: one CPU counts what another must add up.
    const auto is_count = [](Kind kind) { return kind == Kind::kEvent || kind == Kind::kQuantity; };
    const Symbol* earlier = Find(name);
    if (earlier == nullptr || earlier->entry->kind == entry.kind ||
        (is_count(earlier->entry->kind) && is_count(entry.kind))) {
      return absl::OkStatus();
    }
    return file.Error(
        entry.line,
        fmt::format("'{}' is already {}, from {}:{}", name, Noun(earlier->entry->kind),
                    earlier->file->path.string(), earlier->entry->line),
        "Choose another name, or move it to the same table as there to override it.");
  }

  absl::Status AddEvent(const Symbol& symbol) {
    const MetricFile::Entry& entry = *symbol.entry;
    if (const std::string& name = entry.event.leader; !name.empty()) {
      const Symbol* leader = Find(name);
      if (leader == nullptr || leader->entry->kind != Kind::kEvent) {
        return symbol.Error(fmt::format("the leader '{}' is not an event", name),
                            NearestOr(name, NamesOf({Kind::kEvent}), "Define it under [events]."));
      }
      if (!leader->entry->event.leader.empty()) {
        return symbol.Error(fmt::format("the leader '{}' has a leader itself", name),
                            "Name the one event that leads the whole group.");
      }
    }
    book_.events[entry.name] = entry.event;
    return absl::OkStatus();
  }

  absl::Status AddDefinition(Symbol& symbol) {
    if (absl::Status expanded = Expand(symbol); !expanded.ok()) return expanded;
    const MetricFile::Entry& entry = *symbol.entry;
    if (entry.kind == Kind::kQuantity) return absl::OkStatus();
    Definition definition{entry.name, "", symbol.unit, symbol.description, symbol.reason};
    if (symbol.expansion) {
      definition.formula = symbol.expansion->Text();
      if (!Formula::Parse(definition.formula).ok()) {
        return symbol.Error(fmt::format("'{}' nests too deeply once expanded", entry.name),
                            "Simplify it or the definitions that it uses.");
      }
      const std::vector<std::string>& names = symbol.expansion->names();
      if (entry.kind == Kind::kPreset &&
          (!symbol.expansion->LinearTerms() || std::any_of(names.begin(), names.end(), IsClock))) {
        return symbol.Error(
            fmt::format("the preset '{}' is not a weighted sum of events", entry.name),
            "Write it like \"a + 2 * b\", or make it a metric.");
      }
    }
    if (entry.kind == Kind::kPreset) absl::AsciiStrToUpper(&definition.name);
    (entry.kind == Kind::kPreset ? book_.presets : book_.metrics).push_back(std::move(definition));
    return absl::OkStatus();
  }

  absl::Status AddGroup(const MetricFile& file, const MetricFile::Group& written) {
    MetricGroup group{written.group.name, written.group.description};
    std::set<std::string> seen;
    const auto add = [&](const std::string& name) {
      if (seen.insert(name).second) group.members.push_back(name);
    };
    for (const std::string& name : written.group.members) {
      const Symbol* member = Find(name);
      if (name == kEveryMetric) {
        if (!seen.insert(name).second) continue;
        for (const Definition& metric : book_.metrics) add(metric.name);
      } else if (member != nullptr &&
                 (member->entry->kind == Kind::kMetric || member->entry->kind == Kind::kEvent)) {
        add(name);
      } else {
        return file.Error(
            written.line,
            fmt::format("'{}' in the group '{}' is not a metric or an event", name, group.name),
            member != nullptr
                ? fmt::format("It is {}: list a metric that uses it.", Noun(member->entry->kind))
                : NearestOr(name, NamesOf({Kind::kMetric, Kind::kEvent}),
                            "Define it under [metrics] or [events]."));
      }
    }
    book_.groups.push_back(std::move(group));
    return absl::OkStatus();
  }

  absl::Status UnknownName(const Symbol& user, const std::string& name) const {
    std::vector<std::string> known =
        NamesOf({Kind::kEvent, Kind::kQuantity, Kind::kMetric, Kind::kPreset});
    std::erase(known, user.entry->name);
    known.insert(known.end(), kClockNames.begin(), kClockNames.end());
    for (const auto& [constant, value] : constants_) known.push_back(constant);
    return user.Error(
        fmt::format("unknown name '{}' in the formula of '{}'", name, user.entry->name),
        NearestOr(name, known,
                  "Define it under [events] or [quantities], or limit the file with `cpus` to "
                  "the CPUs that have it."));
  }

  // Told from the latest file that takes part, which is the one that closed the circle.
  static absl::Status Circle(std::vector<const Symbol*> circle) {
    std::rotate(circle.begin(), Latest(circle), circle.end());
    std::string names;
    for (const Symbol* symbol : circle) names += symbol->entry->name + " -> ";
    const std::string& first = circle[0]->entry->name;
    return circle[0]->Error(
        fmt::format("'{}' is defined in terms of itself: {}{}", first, names, first),
        "Give one of them a formula that does not use the others.");
  }

  static std::vector<const Symbol*>::iterator Latest(std::vector<const Symbol*>& symbols) {
    return std::max_element(symbols.begin(), symbols.end(),
                            [](const Symbol* a, const Symbol* b) { return a->layer < b->layer; });
  }

  absl::Status Expand(Symbol& symbol) {
    const MetricFile::Entry& entry = *symbol.entry;
    if (!entry.formula) symbol.reason = entry.reason;
    if (!entry.formula || symbol.expansion || !symbol.reason.empty()) return absl::OkStatus();
    if (const auto again = std::find(chain_.begin(), chain_.end(), &symbol);
        again != chain_.end()) {
      return Circle({again, chain_.end()});
    }
    if (chain_.size() == kLongestChain) {
      return symbol.Error(
          fmt::format("'{}' lies under more than {} definitions that use one another", entry.name,
                      kLongestChain),
          "Write some of them out in full.");
    }
    chain_.push_back(&symbol);
    for (const std::string& name : entry.formula->names()) {
      if (Symbol* used = Find(name)) {
        if (absl::Status expanded = Expand(*used); !expanded.ok()) return expanded;
      } else if (!IsClock(name) && !constants_.contains(name)) {
        return UnknownName(symbol, name);
      }
    }
    chain_.pop_back();
    return Substitute(symbol);
  }

  // What is unavailable stays a name until the constants are folded, as a factor 0 may drop it.
  absl::Status Substitute(Symbol& symbol) {
    const Formula& written = *symbol.entry->formula;
    absl::StatusOr<Formula> expansion =
        written.Substitute([this](const std::string& name) -> const Formula* {
          if (const auto found = constants_.find(name); found != constants_.end()) {
            return &found->second;
          }
          const Symbol* used = Find(name);
          return used != nullptr && used->expansion ? &*used->expansion : nullptr;
        });
    if (!expansion.ok()) {
      const std::string cause(expansion.status().message());
      // A constant such as sve_bits may be 0 on this CPU alone, which is no fault of the file.
      if (absl::IsResourceExhausted(expansion.status()) ||
          !written.Substitute([](const std::string&) -> const Formula* { return nullptr; }).ok()) {
        return symbol.Error(
            fmt::format("the formula of '{}' is unusable: {}", symbol.entry->name, cause),
            "Correct it or the definitions that it uses.");
      }
      symbol.reason = cause + " on this CPU";
      return absl::OkStatus();
    }
    for (const std::string& name : expansion->names()) {
      if (const Symbol* used = Find(name); used != nullptr && !used->reason.empty()) {
        symbol.reason = used->reason;
        return absl::OkStatus();
      }
    }
    symbol.expansion = *std::move(expansion);
    return absl::OkStatus();
  }

  const std::map<std::string, Formula> constants_;
  std::map<std::string, Symbol> symbols_;
  std::vector<Symbol*> order_;  // By first definition: an override keeps its place.
  std::vector<std::pair<const MetricFile*, const MetricFile::Group*>> groups_;
  std::map<std::string, std::size_t> group_places_;
  std::vector<const Symbol*> chain_;  // What is being expanded, outermost first.
  int layers_ = 0;
  MetricBook book_;
};

MetricGroup GroupOfFile(const MetricFile& file, const Cpu& cpu) {
  if (!Applies(file, cpu)) return {file.path, "A file for other CPUs"};
  MetricGroup group{file.path, "What this file defines"};
  for (const Kind kind : {Kind::kMetric, Kind::kEvent}) {
    for (const MetricFile::Entry& entry : file.entries) {
      if (entry.kind == kind) group.members.push_back(entry.name);
    }
    if (!group.members.empty()) break;
  }
  return group;
}

}  // namespace

absl::StatusOr<MetricBook> LoadMetricBook(const Cpu& cpu, const MetricFiles& files) {
  const absl::StatusOr<MetricLayers> layers = ReadMetricLayers(cpu, files);
  if (!layers.ok()) return layers.status();
  FormulaResolver resolver(cpu);
  for (const MetricFile& file : layers->own) {
    if (absl::Status added = resolver.Add(file); !added.ok()) return added;
  }
  for (const MetricFile& file : layers->users) {
    if (!Applies(file, cpu)) continue;
    if (absl::Status added = resolver.Add(file); !added.ok()) return added;
  }
  absl::StatusOr<MetricBook> book = std::move(resolver).Finish();
  if (!book.ok()) return book;
  for (const MetricFile& file : layers->users) book->groups.push_back(GroupOfFile(file, cpu));
  return book;
}

}  // namespace stallprof::events
