// What libFuzzer and the tests feed damaged input to. scripts/fuzz.sh runs the first.
//
// A target must not crash, hang or use much memory on any bytes. Beyond that it checks what it can,
// and returns what it found wrong.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>

#include "profile/profile.h"

namespace stallprof::fuzz {

// The input is a list of edits to a sample of tests/formats, since a checksum or SQLite would stop
// most changed bytes before they reach our code.
absl::Status EditedRecording(std::string_view input);
absl::Status EditedProfile(std::string_view input);

absl::Status PerfData(std::string_view input);
absl::Status Packets(std::string_view input);  // SPE, perf's samples, packed chunks and batches.
absl::Status EhFrame(std::string_view input);
absl::Status OverwrittenRing(std::string_view input);
absl::Status Languages(std::string_view input);   // Formulas, rules, rates and sizes.
absl::Status TypedFiles(std::string_view input);  // Areas, machines, metrics and settings.

struct Target {
  std::string_view name;
  absl::Status (*run)(std::string_view input);
};

constexpr std::array<Target, 8> kTargets{{{"recording", EditedRecording},
                                          {"profile", EditedProfile},
                                          {"perf_data", PerfData},
                                          {"packets", Packets},
                                          {"eh_frame", EhFrame},
                                          {"ring", OverwrittenRing},
                                          {"languages", Languages},
                                          {"typed_files", TypedFiles}}};

// Takes values from the front of the input, and zeros past its end.
struct Choices {
  template <typename Plain>
  Plain Take() {
    Plain value{};
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&value), sizeof value));
    return value;
  }
  std::size_t Below(std::size_t count) { return count == 0 ? 0 : Take<std::uint16_t>() % count; }
  std::uint64_t Number();  // Often a small one, or one at a limit.

  std::string_view rest;
};

std::filesystem::path EmptyDirectory();  // The same one, emptied, at each call.
std::string ReadWhole(const std::filesystem::path& path);
std::filesystem::path WriteWhole(const std::filesystem::path& path, std::string_view content);

// OK if `outcome` is, or if it is a refusal with a remedy.
absl::Status Explained(const absl::Status& outcome);

// With this, UseInEveryWay makes one view. That is many times as fast, and still runs the readers.
inline bool is_hasty = false;

// Makes every view, export and page, and compares and merges it with itself.
absl::Status UseInEveryWay(absl::FunctionRef<absl::StatusOr<profile::Profile>()> open,
                           bool with_filter);
absl::Status BuildAndUse(const std::filesystem::path& run, bool with_filter);

}  // namespace stallprof::fuzz
