// The settings of the agent and of `fleet`. docs/cluster.md lists them.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stallprof::fleet {

constexpr std::int64_t kMinute = 60;
constexpr std::int64_t kHour = 60 * kMinute;
constexpr std::int64_t kDay = 24 * kHour;

inline std::int64_t UnixSeconds() { return std::time(nullptr); }

struct Settings {
  std::vector<std::string> stores;  // Directories or URLs; never empty.
  std::filesystem::path state_directory;
  std::filesystem::path health_file;
  std::string host;
  std::string user;
  std::string cgroup;

  double hertz = 19;
  double cpu_percent = 0.2;
  double memory_mb = 100;
  double spool_mb = 256;
  bool counters = true;
  std::int64_t send_every = kMinute;  // These three are seconds.
  std::int64_t roll_up_after = 7 * kDay;
  std::int64_t drop_after = 400 * kDay;

  std::filesystem::path credentials_file;
  std::filesystem::path ca_file;
  std::string cluster = "stallprof";
  std::vector<std::string> shards;
};

// From `file`, or if that is empty from /etc/stallprof/agent.toml if it exists. `stores` replace
// the file's, unless there are none.
absl::StatusOr<Settings> ReadSettings(const std::filesystem::path& file,
                                      const std::vector<std::string>& stores);

inline bool IsUrl(const std::string& store) { return store.find("://") != std::string::npos; }

// Seconds, from a number with a unit of s, m, h, d or w, or from several as in 1h30m.
std::optional<std::int64_t> ParseAge(const std::string& text);

}  // namespace stallprof::fleet
