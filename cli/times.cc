#include "cli/times.h"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "fleet/settings.h"

namespace stallprof::cli {

std::optional<std::int64_t> ParseNanoseconds(const std::string& text) {
  if (text.empty()) return std::nullopt;
  const std::string lower = absl::AsciiStrToLower(text);
  absl::Duration time;
  if (!absl::ParseDuration(absl::ascii_isalpha(lower.back()) ? lower : lower + "s", &time)) {
    time = absl::Seconds(fleet::ParseAge(text).value_or(-1));  // Abseil has no days or weeks.
  }
  if (time < absl::ZeroDuration()) return std::nullopt;
  return absl::ToInt64Nanoseconds(time);
}

absl::StatusOr<std::optional<std::int64_t>> ParseDuration(const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  if (const std::optional<std::int64_t> time = ParseNanoseconds(*text); time > 0) return time;
  return absl::InvalidArgumentError(fmt::format(
      "--duration '{}' is not a time above zero.\nGive one such as 10, 500ms or 1m30s.", *text));
}

}  // namespace stallprof::cli
