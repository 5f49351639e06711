#include "events/metric_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "events/toml_file.h"

namespace stallprof::events {
namespace {

namespace fs = std::filesystem;
using Kind = MetricFile::Kind;

constexpr std::size_t kLongestName = 100;

std::string Lower(std::string_view text) { return absl::AsciiStrToLower(std::string(text)); }

// Turns TOML into a MetricFile.
class Reader : TomlFile {
 public:
  explicit Reader(MetricFile& file)
      : TomlFile(file.path, "metric file", "may come from -m or STALLPROF_METRICS_PATH"),
        file_(file) {}

  absl::Status Read(bool only_head) && {
    for (const Field& field : Parse(only_head)) {
      if (field.name == "family") {
        file_.family = Text(field);
      } else if (field.name == "cpus") {
        file_.cpus = Names(field);
      } else if (field.name == "extends") {
        file_.extends = Lower(Text(field));
        file_.extends_line = field.line;
      } else if (field.name == "events") {
        ReadEntries(field, Kind::kEvent);
      } else if (field.name == "quantities") {
        ReadEntries(field, Kind::kQuantity);
      } else if (field.name == "metrics") {
        ReadEntries(field, Kind::kMetric);
      } else if (field.name == "presets") {
        ReadEntries(field, Kind::kPreset);
      } else if (field.name == "groups") {
        for (const Field& group : Section(field)) ReadGroup(group);
      } else {
        UnknownKey(
            field,
            {"family", "cpus", "extends", "events", "quantities", "metrics", "presets", "groups"},
            "A formula belongs under a line that reads [metrics].");
      }
    }
    return status();
  }

 private:
  using Field = TomlField;

  std::vector<std::string> Names(const Field& field) {
    std::vector<std::string> names = Texts(field);
    std::ranges::transform(names, names.begin(), Lower);
    return names;
  }

  void CheckName(const Field& field, bool is_valid) {
    if (is_valid && field.name.size() <= kLongestName) return;
    Fail(field.line, fmt::format("'{}' cannot be a name", field.name.substr(0, kLongestName)),
         fmt::format("Use up to {} letters, digits, '_' and '.', and begin with a letter.",
                     kLongestName));
  }

  std::string Code(const Field& field) {
    if (field.type == Field::Type::kHexadecimal) return field.text;
    std::string code = field.type == Field::Type::kText ? Text(field) : "";
    if (code.empty()) {
      WrongType(field, "a raw code in hexadecimal or an event's name",
                fmt::format("{} = \"0x81d0\"", field.name));
    } else if (absl::StartsWithIgnoreCase(code, "0x")) {
      absl::AsciiStrToLower(&code);
      constexpr std::size_t kMostDigits = 16;
      if (code.size() == 2 || code.size() > 2 + kMostDigits ||
          !std::all_of(code.begin() + 2, code.end(), absl::ascii_isxdigit)) {
        Fail(field.line, fmt::format("'{}' is not a raw code", code),
             "Write 0x and up to 16 hexadecimal digits.");
      }
    }
    return code;
  }

  std::optional<Formula> ReadFormula(const Field& field, const std::string& owner) {
    if (field.type != Field::Type::kFlag && field.number && std::isfinite(*field.number)) {
      return Formula::Constant(*field.number);
    }
    if (field.type != Field::Type::kText) {
      WrongType(field, "a formula in quotes or a finite number",
                fmt::format("{} = \"cycles / instructions\"", field.name));
      return std::nullopt;
    }
    absl::StatusOr<Formula> formula = Formula::Parse(field.text);
    if (formula.ok()) return *std::move(formula);
    Fail(field.line,
         fmt::format("in the formula of '{}', {}", owner, std::string(formula.status().message())),
         "A formula has numbers, names, + - * /, parentheses, min(a, b) and max(a, b).");
    return std::nullopt;
  }

  static constexpr std::string_view kQuoteDots = "A name with a dot in it needs quotes.";

  void ReadEventKeys(const Field& field, MetricFile::Entry& entry) {
    for (const Field& key : Section(field)) {
      if (key.name == "code") {
        entry.event.code = Code(key);
      } else if (key.name == "leader") {
        entry.event.leader = Lower(Text(key));
      } else {
        UnknownKey(key, {"code", "leader"}, kQuoteDots);
      }
    }
    if (entry.event.code.empty()) {
      Fail(field.line, fmt::format("'{}' has no code", field.name), "Add code = \"0x...\" to it.");
    }
  }

  void ReadFormulaKeys(const Field& field, MetricFile::Entry& entry) {
    for (const Field& key : Section(field)) {
      if (key.name == "formula") {
        entry.formula = ReadFormula(key, field.name);
      } else if (key.name == "unavailable") {
        entry.reason = Text(key);
      } else if (key.name == "unit") {
        entry.unit = Text(key);
      } else if (key.name == "description") {
        entry.description = Text(key);
      } else {
        UnknownKey(key, {"formula", "unavailable", "unit", "description"}, kQuoteDots);
      }
    }
    if (entry.formula.has_value() != entry.reason.empty()) {
      Fail(field.line,
           fmt::format(
               "'{}' has {}", field.name,
               entry.formula ? "both a formula and a reason to be unavailable" : "no formula"),
           R"(Give it either formula = "..." or unavailable = "the reason".)");
    }
  }

  void ReadEntries(const Field& section, Kind kind) {
    for (const Field& field : Section(section)) {
      CheckName(field, Formula::IsName(field.name));
      MetricFile::Entry entry{kind, field.name, field.line};
      if (field.type == Field::Type::kTable) {
        kind == Kind::kEvent ? ReadEventKeys(field, entry) : ReadFormulaKeys(field, entry);
      } else if (kind == Kind::kEvent) {
        entry.event.code = Code(field);
      } else {
        entry.formula = ReadFormula(field, field.name);
      }
      if (const auto [first, is_new] = entry_lines_.emplace(field.name, field.line); !is_new) {
        Fail(field.line, fmt::format("'{}' is also on line {}", field.name, first->second),
             "Rename one: events, quantities, metrics and presets share their names.");
      }
      file_.entries.push_back(std::move(entry));
    }
  }

  void ReadGroup(const Field& field) {
    std::string plain = field.name;  // No formula uses a group, so it may have hyphens.
    std::replace(plain.begin(), plain.end(), '-', '_');
    CheckName(field, Formula::IsName(plain));
    MetricGroup group{field.name};
    if (field.type != Field::Type::kTable) {
      group.members = Names(field);
    } else {
      for (const Field& key : Section(field)) {
        if (key.name == "members") {
          group.members = Names(key);
        } else if (key.name == "description") {
          group.description = Text(key);
        } else {
          UnknownKey(key, {"members", "description"}, kQuoteDots);
        }
      }
    }
    if (group.members.empty()) {
      Fail(field.line, fmt::format("the group '{}' has no members", field.name),
           R"(Add members = ["ipc", ...] to it.)");
    }
    file_.groups.push_back({std::move(group), field.line});
  }

  MetricFile& file_;
  std::map<std::string, std::uint32_t> entry_lines_;
};

absl::StatusOr<MetricFile> Read(const fs::path& path, bool only_head) {
  MetricFile file{path};
  if (absl::Status read = Reader(file).Read(only_head); !read.ok()) return read;
  return file;
}

}  // namespace

absl::Status MetricFile::Error(std::uint32_t line, std::string_view cause,
                               std::string_view remedy) const {
  return ErrorInFile(path, line, cause, remedy);
}

bool MetricFile::Matches(const std::string& cpu_id) const {
  const std::string id = Lower(cpu_id);
  return std::any_of(cpus.begin(), cpus.end(), [&id](const std::string& pattern) {
    return fnmatch(pattern.c_str(), id.c_str(), 0) == 0 ||
           fnmatch((pattern + "-*").c_str(), id.c_str(), 0) == 0;
  });
}

absl::StatusOr<MetricFile> ReadMetricFile(const fs::path& path) { return Read(path, false); }

absl::StatusOr<MetricFile> ReadMetricFileHead(const fs::path& path) { return Read(path, true); }

}  // namespace stallprof::events
