#include "simulate/model/machine.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "events/toml_file.h"

namespace stallprof::simulate {
namespace {

constexpr std::size_t kMemory = kLevelNames.size();
constexpr std::uint64_t kMostLines = std::uint64_t{1} << 26;
constexpr std::uint64_t kMostWays = 4096;
constexpr std::uint64_t kMostTreeWays = 64;
constexpr std::array kReplacementNames = {"lru", "plru", "fifo", "random"};

absl::Status Refusal(const std::string& cause, const std::string& remedy) {
  return absl::InvalidArgumentError(cause + "\n" + remedy);
}

absl::Status SetNumber(std::string_view key, std::string_view value, std::uint64_t least,
                       std::uint64_t most, std::uint64_t& number) {
  const std::optional<std::uint64_t> parsed = ParseBytes(value);
  if (!parsed || *parsed < least || *parsed > most) {
    const bool is_size = key == "size" || key == "line" || key == "page";
    const auto text = [is_size](std::uint64_t n) {
      return is_size ? BytesText(n) : std::to_string(n);
    };
    return Refusal(fmt::format("{} cannot be '{}'", key, value),
                   fmt::format("Give a {} from {} to {}.", is_size ? "size" : "whole number",
                               text(least), text(most)));
  }
  number = *parsed;
  return absl::OkStatus();
}

// Calls `set` with the index of `value` among `words`.
absl::Status SetChoice(std::string_view key, std::string_view value,
                       const std::vector<std::string>& words, auto set) {
  std::string word = absl::AsciiStrToLower(std::string(value));
  std::erase_if(word, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
  if (word == "pseudolru") word = "plru";
  if (word.starts_with("write")) word.erase(0, 5);
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) {
    return Refusal(fmt::format("{} cannot be '{}'", key, value),
                   fmt::format("Choose one of: {}.", fmt::join(words, ", ")));
  }
  set(found - words.begin());
  return absl::OkStatus();
}

std::string TextOf(const events::TomlField& field) {
  using Type = events::TomlField::Type;
  if (field.type == Type::kFlag) return field.number == 1 ? "true" : "false";
  if (field.number) return fmt::format("{}", *field.number);
  if (field.type != Type::kList) return field.text;
  std::vector<std::string> items;
  items.reserve(field.inner.size());
  for (const events::TomlField& item : field.inner) items.push_back(item.text);
  std::ranges::sort(items);
  return items == std::vector<std::string>{"stream", "stride"}
             ? "both"
             : fmt::format("{}", fmt::join(items, ", "));
}

void FailWith(events::TomlFile& file, std::uint32_t line, const absl::Status& status) {
  if (status.ok()) return;
  const std::pair<std::string, std::string> parts = absl::StrSplit(status.message(), '\n');
  file.Fail(line, parts.first, parts.second);
}

}  // namespace

std::optional<std::uint64_t> ParseBytes(std::string_view text) {
  const std::size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  double number = 0;
  if (!absl::SimpleAtod(std::string(text.substr(0, end)), &number)) return std::nullopt;
  std::string unit = absl::AsciiStrToLower(std::string(text.substr(end)));
  std::erase(unit, ' ');
  const std::size_t power = unit.empty() ? std::string::npos : std::string("kmg").find(unit[0]);
  if (power != std::string::npos) {
    number *= std::exp2(10.0 * static_cast<double>(power + 1));
    unit.erase(0, unit == unit.substr(0, 1) + "ib" ? 2 : 1);
  }
  if ((!unit.empty() && unit != "b") || number != std::floor(number) || number > 1e15) {
    return std::nullopt;
  }
  return static_cast<std::uint64_t>(number);
}

std::string BytesText(std::uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB"};
  std::size_t unit = 0;
  for (; unit + 1 < kUnits.size() && bytes != 0 && bytes % 1024 == 0; ++unit) bytes /= 1024;
  return fmt::format("{} {}", bytes, kUnits[unit]);
}

Level UsualLevel(std::size_t level) {
  constexpr std::array<Level, kLevelNames.size()> kUsual = {
      {{0, 8, 64, 4}, {0, 16, 64, 14}, {0, 16, 64, 50}, {0, 4, 4096, 30}}};
  return kUsual[level];
}

std::optional<std::size_t> LevelNamed(std::string_view name) {
  const std::string upper = absl::AsciiStrToUpper(std::string(name));
  if (upper == "RAM") return kMemory;
  const auto* found = std::ranges::find(kLevelNames, upper);
  return found == kLevelNames.end() ? std::nullopt : std::optional(found - kLevelNames.begin());
}

std::vector<std::string> KeysOf(std::size_t level) {
  if (level == kMemory) return {"latency"};
  if (level == kTlb) return {"entries", "ways", "page", "latency", "replacement"};
  return {"size",  "ways",     "line",     "latency", "replacement",
          "write", "prefetch", "distance", "shared"};
}

absl::Status SetKey(Machine& machine, std::size_t index, std::string_view key,
                    std::string_view value) {
  constexpr std::uint64_t kLongestLatency = 100'000;
  if (index == kMemory) return SetNumber(key, value, 0, kLongestLatency, machine.memory_latency);
  if (!machine.levels[index]) machine.levels[index] = UsualLevel(index);
  Level& level = *machine.levels[index];
  if (key == "size") return SetNumber(key, value, 1, std::uint64_t{1} << 32, level.bytes);
  if (key == "ways") return SetNumber(key, value, 1, kMostWays, level.ways);
  if (key == "line") return SetNumber(key, value, 4, 4096, level.line_bytes);
  if (key == "latency") return SetNumber(key, value, 0, kLongestLatency, level.latency);
  if (key == "distance") return SetNumber(key, value, 1, 64, level.distance);
  if (key == "entries" || key == "page") {
    std::uint64_t entries = level.lines();
    absl::Status status = key == "page" ? SetNumber(key, value, 256, 1 << 30, level.line_bytes)
                                        : SetNumber(key, value, 1, 1 << 20, entries);
    level.bytes = entries * level.line_bytes;
    return status;
  }
  if (key == "replacement") {
    return SetChoice(key, value, {kReplacementNames.begin(), kReplacementNames.end()},
                     [&](auto choice) { level.replacement = static_cast<Replacement>(choice); });
  }
  if (key == "write") {
    return SetChoice(key, value, {"back", "through"},
                     [&](auto choice) { level.writes_through = choice == 1; });
  }
  if (key == "shared") {
    return SetChoice(key, value, {"false", "true"},
                     [&](auto choice) { level.is_shared = choice == 1; });
  }
  return SetChoice(key, value, {"none", "stream", "stride", "both"}, [&](auto choice) {
    level.prefetches_streams = (choice & 1) != 0;
    level.prefetches_strides = (choice & 2) != 0;
  });
}

absl::Status CheckGeometry(const Machine& machine, std::size_t index) {
  if (index == kMemory || !machine.levels[index]) return absl::OkStatus();
  const Level& level = *machine.levels[index];
  const std::string_view name = kLevelNames[index];
  const bool is_tlb = index == kTlb;
  if (level.bytes == 0) {
    return Refusal(fmt::format("{} has no {}", name, is_tlb ? "entries" : "size"),
                   is_tlb ? "Add them, as in entries = 64." : "Add one, as in size = \"32KiB\".");
  }
  if (!std::has_single_bit(level.line_bytes)) {
    return Refusal(fmt::format("{} has a {} of {} bytes, which is no power of two", name,
                               is_tlb ? "page" : "line", level.line_bytes),
                   fmt::format("Use {} or {}.", std::bit_floor(level.line_bytes),
                               std::bit_ceil(level.line_bytes)));
  }
  const std::uint64_t set_bytes = level.ways * level.line_bytes;
  if (level.bytes % set_bytes != 0) {
    const std::uint64_t nearest = std::max(level.bytes / set_bytes, std::uint64_t{1}) * set_bytes;
    return is_tlb
               ? Refusal(fmt::format("TLB's {} entries do not divide into sets of {} ways",
                                     level.lines(), level.ways),
                         "Make the entries a multiple of the ways.")
               : Refusal(fmt::format("{}'s size of {} does not divide into sets of {} ways of {} "
                                     "bytes",
                                     name, BytesText(level.bytes), level.ways, level.line_bytes),
                         fmt::format("Make the size a multiple of ways times line, such as {}.",
                                     BytesText(nearest)));
  }
  if (level.lines() > kMostLines) {
    return Refusal(fmt::format("{} has more than {} lines", name, kMostLines),
                   "Make it smaller, or its lines longer.");
  }
  if (level.replacement == Replacement::kPseudoLru && level.ways > kMostTreeWays) {
    return Refusal(fmt::format("{} has too many ways for pseudo-LRU", name),
                   fmt::format("Use up to {}, or another replacement.", kMostTreeWays));
  }
  return absl::OkStatus();
}

std::string Machine::Describe() const {
  std::vector<std::string> parts;
  for (std::size_t index = 0; index < levels.size(); ++index) {
    if (!levels[index]) continue;
    const Level& level = *levels[index];
    std::string& text = parts.emplace_back(
        index == kTlb
            ? fmt::format("TLB {} entries, {} ways, pages of {}", level.lines(), level.ways,
                          BytesText(level.line_bytes))
            : fmt::format("{} {}, {} ways of {}", kLevelNames[index], BytesText(level.bytes),
                          level.ways, BytesText(level.line_bytes)));
    text += fmt::format(", {} cycles", level.latency);
    if (level.replacement != Replacement::kLru) {
      text += fmt::format(", {}", kReplacementNames[static_cast<int>(level.replacement)]);
    }
    if (level.writes_through) text += ", write-through";
    if (level.prefetches_streams) text += ", stream prefetch";
    if (level.prefetches_strides) text += ", stride prefetch";
    if (level.is_shared) text += ", shared";
  }
  return fmt::format("{}; RAM {} cycles", fmt::join(parts, "; "), memory_latency);
}

absl::StatusOr<Machine> ReadMachine(const std::filesystem::path& path) {
  events::TomlFile file(path, "machine file", "--machine gave");
  Machine machine;
  std::array<bool, kCacheLevels> says_shared{};
  for (const events::TomlField& table : file.Parse()) {
    const std::optional<std::size_t> index = LevelNamed(table.name);
    if (!index) {
      file.UnknownKey(table, {"L1", "L2", "L3", "TLB", "RAM"});
      continue;
    }
    if (*index != kMemory) machine.levels[*index] = UsualLevel(*index);
    const std::vector<std::string> keys = KeysOf(*index);
    for (const events::TomlField& field : file.Section(table)) {
      if (std::ranges::count(keys, field.name) == 0) {
        file.UnknownKey(field, keys);
        continue;
      }
      FailWith(file, field.line, SetKey(machine, *index, field.name, TextOf(field)));
      if (field.name == "shared") says_shared[*index] = true;
    }
    FailWith(file, table.line, CheckGeometry(machine, *index));
  }
  if (std::ranges::none_of(machine.levels, [](const auto& level) { return level.has_value(); })) {
    file.Fail(1, "the file has no cache", "Begin with [L1], and under it size = \"32KiB\".");
  }
  if (!file.status().ok()) return file.status();
  if (machine.levels[2] && !says_shared[2]) machine.levels[2]->is_shared = true;
  return machine;
}

}  // namespace stallprof::simulate
