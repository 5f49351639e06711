#include "fleet/settings.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <functional>
#include <map>

#include "events/toml_file.h"
#include "os/environment.h"
#include "recording/launch.h"

namespace stallprof::fleet {
namespace {

namespace fs = std::filesystem;
using events::TomlField;

constexpr const char* kSystemSettings = "/etc/stallprof/agent.toml";

fs::path DefaultDirectory() {
  constexpr const char* kOfTheService = "/var/lib/stallprof";
  if (access(kOfTheService, W_OK) == 0 || geteuid() == 0) return kOfTheService;
  return os::UserDirectory("XDG_STATE_HOME", ".local/state").value_or(kOfTheService);
}

absl::Status ReadSettingsFile(const fs::path& path, Settings& settings) {
  events::TomlFile file(path, "settings file", "--config gives");
  using Reader = std::function<void(const TomlField&)>;
  const auto text = [&file](std::string& value) -> Reader {
    return [&](const TomlField& field) { value = file.Text(field); };
  };
  const auto place = [&](fs::path& value) -> Reader {
    return [&](const TomlField& field) { value = path.parent_path() / file.Text(field); };
  };
  const auto number = [&file](double& value, double least, double most) -> Reader {
    return [&, least, most](const TomlField& field) { value = file.Number(field, least, most); };
  };
  const auto age = [&file](std::int64_t& value, const char* least, const char* most) -> Reader {
    return [&, least, most](const TomlField& field) {
      value = ParseAge(field.text).value_or(0);
      if (value >= ParseAge(least) && value <= ParseAge(most)) return;
      file.WrongType(field, fmt::format("a time from {} to {}, in quotes", least, most),
                     fmt::format("{} = \"{}\"", field.name, least));
    };
  };
  const std::map<std::string, Reader> readers = {
      {"store",
       [&](const TomlField& field) {
         for (const std::string& store : file.Texts(field)) {
           settings.stores.push_back(IsUrl(store) ? store : (path.parent_path() / store).string());
         }
       }},
      {"state_directory", place(settings.state_directory)},
      {"health_file", place(settings.health_file)},
      {"host", text(settings.host)},
      {"user", text(settings.user)},
      {"cgroup", text(settings.cgroup)},
      {"hertz", number(settings.hertz, 1, 1000)},
      {"cpu_percent", number(settings.cpu_percent, 0.001, 100)},
      {"memory_mb", number(settings.memory_mb, 20, 100'000)},
      {"spool_mb", number(settings.spool_mb, 0.001, 100'000)},
      {"counters", [&](const TomlField& field) { settings.counters = file.Flag(field); }},
      {"send_every", age(settings.send_every, "1s", "1h")},
      {"roll_up_after", age(settings.roll_up_after, "1d", "3650d")},
      {"drop_after", age(settings.drop_after, "1d", "3650d")},
      {"credentials_file", place(settings.credentials_file)},
      {"ca_file", place(settings.ca_file)},
      {"cluster", text(settings.cluster)},
      {"shards", [&](const TomlField& field) { settings.shards = file.Texts(field); }},
  };
  std::vector<std::string> keys;
  keys.reserve(readers.size());
  for (const auto& [key, reader] : readers) keys.push_back(key);
  for (const TomlField& field : file.Parse()) {
    const auto reader = readers.find(field.name);
    if (reader == readers.end()) {
      file.UnknownKey(field, keys,
                      field.type == TomlField::Type::kTable ? "There are no tables." : "");
    } else {
      reader->second(field);
    }
    if (!settings.user.empty() && !settings.cgroup.empty()) {
      file.Fail(field.line, "both a user and a cgroup are given", "Remove one.");
    }
  }
  return file.status();
}

}  // namespace

std::optional<std::int64_t> ParseAge(const std::string& text) {
  constexpr std::string_view kUnits = "smhdw";
  constexpr std::array kSeconds = {std::int64_t{1}, kMinute, kHour, kDay, 7 * kDay};
  double seconds = 0;
  for (const char* at = text.c_str(); *at != '\0'; ++at) {
    char* end = nullptr;
    const double number = absl::ascii_isdigit(*at) ? std::strtod(at, &end) : -1;
    const std::size_t unit = number < 0 ? kUnits.size() : kUnits.find(absl::ascii_tolower(*end));
    if (unit >= kUnits.size()) return std::nullopt;
    seconds += number * static_cast<double>(kSeconds[unit]);
    at = end;
  }
  return text.empty() || seconds > 1e10 ? std::nullopt : std::optional(std::llround(seconds));
}

absl::StatusOr<Settings> ReadSettings(const fs::path& file,
                                      const std::vector<std::string>& stores) {
  Settings settings;
  if (!file.empty() || access(kSystemSettings, F_OK) == 0) {
    absl::Status read = ReadSettingsFile(file.empty() ? kSystemSettings : file, settings);
    if (!read.ok()) return read;
  }
  if (!stores.empty()) settings.stores = stores;
  if (settings.stores.empty()) settings.stores = {DefaultDirectory()};
  if (settings.host.empty()) settings.host = recording::HostName();
  if (settings.state_directory.empty()) {
    const auto embedded = std::ranges::find_if_not(settings.stores, IsUrl);
    settings.state_directory =
        (embedded == settings.stores.end() ? DefaultDirectory() : fs::path(*embedded)) / "agent";
  }
  return settings;
}

}  // namespace stallprof::fleet
