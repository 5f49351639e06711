// Synthetic runs of random samples, whose totals are known from their making.
#include <gmock/gmock.h>

#include <random>
#include <sstream>

#include "profile/builder.h"
#include "profile/merge/merge.h"
#include "recording/launch.h"
#include "report/exports/exports.h"
#include "tests/fuzz/targets.h"

namespace stallprof::profile {
namespace {

namespace fs = std::filesystem;
using recording::AppendRecord;

// Returns the sum of the samples' weights.
std::int64_t WriteImage(const fs::path& path, std::uint32_t serial, std::mt19937_64& random) {
  recording::FileWriter file = recording::FileWriter::Create(path).value();
  std::string chunk;
  AppendRecord(chunk, recording::ProcessStartRecord{1, 100 + serial, 1, serial, 0});
  AppendRecord(chunk, recording::ModuleRecord{.id = 1}, "/absent/app");
  std::int64_t total = 0;
  std::uint64_t time_ns = 1;
  for (std::uint64_t thread = 0, threads = 2 + random() % 3; thread < threads; ++thread) {
    AppendRecord(chunk, recording::StreamRecord{thread});
    AppendRecord(chunk, recording::ThreadStartRecord{1, 100 + serial + 10 * thread});
    for (std::uint64_t left = 1 + random() % 20; left > 0; --left) {
      std::vector<recording::Frame> frames(1 + random() % 4);
      for (recording::Frame& frame : frames) frame = recording::MakeFrame(1, 16 * (random() % 5));
      const std::uint64_t weight = 1 + random() % 100'000;
      const recording::PathDelta whole{0, static_cast<std::uint16_t>(frames.size()), 1};
      AppendRecord(chunk,
                   recording::SampleRecord{time_ns += random() % 999, weight, 0, 0, 0, whole},
                   {reinterpret_cast<const char*>(frames.data()), 8 * frames.size()});
      total += static_cast<std::int64_t>(weight);
    }
    if (thread + 1 == threads) AppendRecord(chunk, recording::ProcessEndRecord{time_ns});
    EXPECT_TRUE(file.Append(std::exchange(chunk, {})).ok());
  }
  return total;
}

std::int64_t WriteRun(const fs::path& directory, const std::string& event, int ranks,
                      std::uint32_t images, std::mt19937_64& random,
                      const std::vector<std::string>& notes = {}) {
  fs::create_directories(directory);
  const std::uint64_t start_unix_ns = random() % 1'000'000;
  std::int64_t total = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const fs::path path = recording::LaunchPath(directory, rank);
    recording::FileWriter file = recording::FileWriter::Create(path).value();
    const recording::Launch launch{.command = {"app"},
                                   .rank = rank,
                                   .ranks = ranks,
                                   .parallel = ranks > 1,
                                   .start_unix_ns = start_unix_ns,
                                   .page_bytes = 4096,
                                   .events = {{event, "hardware", false, false, 1000}}};
    EXPECT_TRUE(recording::Append(file, launch).ok());
    EXPECT_TRUE(
        recording::Append(file, recording::Outcome{.end_ns = 1'000'000, .notes = notes}).ok());
    for (std::uint32_t serial = 1; serial <= images; ++serial) {
      total += WriteImage(recording::ProcessPath(path, serial), serial, random);
    }
  }
  return total;
}

absl::StatusOr<Profile> Written(absl::FunctionRef<absl::Status(Database&)> fill) {
  auto database = std::make_unique<Database>("", Database::Mode::kInMemory);
  if (absl::Status status = fill(*database); !status.ok()) return status;
  return Profile::Load(std::move(database), "run");
}

absl::StatusOr<Profile> Built(const fs::path& directory) {
  return Written([&](Database& to) { return BuildProfile(*ListRunFiles(directory), to, {}); });
}

// From the roll-up, from the samples themselves, and from an export.
std::vector<std::int64_t> TotalsOf(const Profile& profile, const std::string& event) {
  const auto selection = analysis::Selection::Make(profile, {.event = event}).value();
  std::vector<std::int64_t> totals = {selection.sum().weight, 0, 0};
  selection.ForEachSample([&totals](Id, const Sample& sample) { totals[1] += sample.weight; });
  std::stringstream folded;
  report::WriteFolded(selection, folded);
  for (std::string line; std::getline(folded, line);) {
    totals[2] += std::stoll(line.substr(line.rfind(' ')));
  }
  return totals;
}

TEST(Totals, AreConservedThroughBuildMergeAndExport) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const int ranks = 1 + static_cast<int>(seed % 4);
    const fs::path directory = fuzz::EmptyDirectory();
    const auto write = [&](const char* name, const char* event) {
      return WriteRun(directory / name, event, ranks, 1 + seed % 3, random);
    };
    const auto merge = [&](const char* second, Merging merging) {
      std::vector<NamedProfile> runs;
      for (const char* name : {"a", second})
        runs.emplace_back(name, Built(directory / name).value());
      return Written([&](Database& to) { return MergeProfiles(std::move(runs), merging, to); })
          .value();
    };
    const std::int64_t loads = write("a", "loads");
    const std::int64_t stores = write("b", "stores");
    const std::int64_t repeated = write("c", "loads");
    EXPECT_THAT(TotalsOf(Built(directory / "a").value(), "loads"), testing::Each(loads));

    const Profile joined = merge("b", Merging::kJoinEvents);
    EXPECT_THAT(TotalsOf(joined, "loads"), testing::Each(loads));
    EXPECT_THAT(TotalsOf(joined, "stores"), testing::Each(stores));

    // A mean's weights are whole numbers, so each may be rounded by a half.
    const Profile mean = merge("c", Merging::kAverage);
    const auto samples = analysis::Selection::Make(mean, {})->sum().samples;
    for (const std::int64_t total : TotalsOf(mean, "loads")) {
      EXPECT_LE(std::abs(2 * total - loads - repeated), samples);
    }
  }
}

class DamagedRun : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    std::mt19937_64 random(1);
    total_ = WriteRun(directory_, "loads", 1, 1, random, {"The launcher had this to say."});
    whole_ = fuzz::ReadWhole(directory_ / GetParam());
    ASSERT_FALSE(SaysSo(Built(directory_).value()));
    ASSERT_GT(whole_.size(), 300U);
  }

  static bool SaysSo(const Profile& profile) {
    return testing::Value(profile.catalog().notes,
                          testing::Contains(testing::HasSubstr("missing")));
  }

  bool IsRightOrSaysSo(const std::string& bytes) const {
    fuzz::WriteWhole(directory_ / GetParam(), bytes);
    const absl::StatusOr<Profile> profile = Built(directory_);
    if (!profile.ok()) return fuzz::Explained(profile.status()).ok();
    return SaysSo(*profile) || testing::Value(TotalsOf(*profile, ""), testing::Each(total_));
  }

  const fs::path directory_ = fuzz::EmptyDirectory();
  std::int64_t total_ = 0;
  std::string whole_;
};

TEST_P(DamagedRun, CutAtAnyByteHasTheRightTotalOrSaysSo) {
  for (std::size_t size = 0; size < whole_.size(); ++size) {
    EXPECT_TRUE(IsRightOrSaysSo(whole_.substr(0, size))) << size;
  }
}

TEST_P(DamagedRun, WithAnyByteChangedHasTheRightTotalOrSaysSo) {
  constexpr std::size_t kHeaderBytes = 16;  // No checksum covers these, so each bit is tried.
  for (std::size_t at = 0; at < whole_.size(); ++at) {
    for (const int mask : {1 << at % 8, 1, 2, 3, 4, 8, 16, 32, 64, 128}) {
      std::string changed = whole_;
      changed[at] = static_cast<char>(changed[at] ^ mask);
      EXPECT_TRUE(IsRightOrSaysSo(changed)) << at << " ^ " << mask;
      if (at >= kHeaderBytes) break;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Files, DamagedRun, testing::Values("rank0.launch", "rank0.1.rec"));

TEST(DamagedProfile, AViewInPlaceOfATableIsRefused) {
  std::mt19937_64 random(1);
  const fs::path directory = fuzz::EmptyDirectory();
  WriteRun(directory, "loads", 1, 1, random);
  const Profile profile = Built(directory).value();
  profile.database().Execute(
      "DROP TABLE files; CREATE VIEW files AS WITH RECURSIVE endless(id) AS "
      "(SELECT 0 UNION ALL SELECT id + 1 FROM endless) SELECT id, 'a' AS path FROM endless");
  ASSERT_TRUE(profile.database().status().ok());
  EXPECT_TRUE(absl::IsDataLoss(
      Profile::Load(std::make_unique<Database>(profile.database().Image()), "run").status()));
}

}  // namespace
}  // namespace stallprof::profile
