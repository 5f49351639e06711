#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fleet/agent/digest.h"
#include "fleet/agent/governor.h"
#include "fleet/agent/job_ids.h"
#include "fleet/queries/scope.h"
#include "fleet/sender.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

using namespace std::string_view_literals;

TEST(JobIds, ComeFromTheSchedulersCgroupThenItsVariablesThenAnyCgroup) {
  constexpr std::string_view kVariables =
      "X_SLURM_JOB_ID=1\0SLURM_JOB_ID=77\0SLURM_CPUS_ON_NODE=8\0"sv;
  for (const auto& [cgroups, id] : std::map<std::string, std::string>{
           {"0::/system.slice/slurmstepd.scope/job_12/step_0/user/task_3\n", "12"},
           {"0::/system.slice/node7_slurmstepd.scope/job_13/step_batch\n", "13"},
           {"6:freezer:/slurm/uid_1000/job_14/step_0\n1:name=systemd:/slurmd.service\n", "14"},
           {"4:cpuset:/pbs_jobs.service/jobid/15.head\n", "15.head"},
           {"2:cpu,cpuacct:/torque/16.head\n", "16.head"},
           {"0::/user.slice/user-5.slice/slurm/job_17\n", "77"}}) {
    EXPECT_EQ(FindJob(cgroups, kVariables).id, id);
  }
  EXPECT_EQ(FindJob("0::/\n", kVariables).cores, 8);
  EXPECT_EQ(FindJob("0::/system.slice/sshd.service\n", "").id, "/system.slice/sshd.service");
  EXPECT_EQ(FindJob("0::/\n", "SLURM_JOB_ID=").id, "");
}

TEST(Governor, SettlesWithinItsBudgetAndRecovers) {
  constexpr double kCores = 0.004;
  Governor governor(19, kCores, 1e8);
  governor.Update(2, 0.3, 0);
  EXPECT_EQ(governor.hertz(), 19) << "a new job's binaries are paid from savings";
  double spent = 0;
  for (int review = 0; review < 2000; ++review) {
    spent += 2 * governor.hertz() * 1e-3;
    governor.Update(2, 2 * governor.hertz() * 1e-3, 0);
  }
  EXPECT_THAT(spent / 4000, testing::AllOf(testing::Le(kCores), testing::Gt(kCores / 2)));
  for (int review = 0; review < 200; ++review) governor.Update(2, 0, 0);
  EXPECT_EQ(governor.hertz(), 19);
  governor.Update(2, 0, 2e8);
  EXPECT_LT(governor.hertz(), 19);
}

TEST(BackOff, DoublesUpToFiveMinutesWithJitter) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (const auto& [failures, most] : {std::pair(1, 1000), {4, 8000}, {1000, 300'000}}) {
    std::set<std::int64_t> delays;
    for (int i = 0; i < 50; ++i) delays.insert(BackOff(failures, random).count());
    EXPECT_GT(delays.size(), 40);
    EXPECT_GE(*delays.begin(), most / 2);
    EXPECT_LE(*delays.rbegin(), most);
  }
}

TEST(Digest, NoCutOrChangedHeaderLeadsOutsideIt) {
  const std::string made = Digest::Make(*binary::Binary::Of(binary::ElfFile::OpenVdso(), "/"));
  std::vector<std::uint8_t> bytes(made.begin(), made.end());
  EXPECT_NE(Digest::Of(bytes, nullptr), nullptr);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(Digest::Of(std::span(bytes).first(size), nullptr), nullptr);
  }
  for (std::size_t at = 24; at < 64; ++at) {
    bytes[at] ^= 0x80;
    EXPECT_EQ(Digest::Of(bytes, nullptr), nullptr) << at;
    bytes[at] ^= 0x80;
  }
}

class LateBatches : public testing::Test {
 protected:
  static constexpr std::int64_t kStart = 20'000 * kDay;

  ~LateBatches() override { std::filesystem::remove_all(directory_); }

  static Batch BatchOf(std::int64_t us) {
    BatchBuilder builder("node");
    builder.AddSample(kStart + 100, {"1", "ada", "app"}, 1, std::array{Frame{"main", "app"}}, us);
    return *Batch::Unpack(builder.Build().Packed());
  }

  std::int64_t StoredUs() {
    std::int64_t us = 0;
    const absl::StatusOr<Scope> scope = Scope::Make(*store_, "", {.from = 0});
    for (const Row& row : scope->Sum({}, {"sum(cpu_us)"}).value_or(Rows())) us += NumberOf(row[0]);
    return us;
  }

  std::string directory_ = mkdtemp((testing::TempDir() + "stallprof-XXXXXX").data());
  std::unique_ptr<Store> store_ = EmbeddedStore(directory_);
  Delivery delivery_{*store_};
};

TEST_F(LateBatches, CountOnceWhetherOrNotTheRollUpHadThem) {
  const Batch unanswered = BatchOf(5);
  const Batch unsent = BatchOf(70);
  ASSERT_TRUE(delivery_.Deliver(unanswered, kStart + 200).ok());
  ASSERT_TRUE(delivery_.Age({}, kStart + 9 * kDay).ok());
  EXPECT_THAT(*store_->Query("SELECT * FROM minutes"), testing::IsEmpty());
  for (const Batch* batch : {&unanswered, &unsent, &unsent}) {
    ASSERT_TRUE(delivery_.Deliver(*batch, kStart + 9 * kDay).ok());
  }
  EXPECT_EQ(StoredUs(), 75);
  ASSERT_TRUE(delivery_.Age({}, kStart + 10 * kDay).ok());
  EXPECT_EQ(StoredUs(), 75);
}

TEST_F(LateBatches, WaitForARollUpThatAnotherAgentLeftUnfinished) {
  const std::int64_t now = kStart + 9 * kDay;
  ASSERT_TRUE(delivery_.Prepare().ok());
  ASSERT_TRUE(SetMark(*store_, "closed", kStart + kDay).ok() &&
              SetMark(*store_, "closed_at", now).ok());
  const Batch batch = BatchOf(5);
  EXPECT_FALSE(delivery_.Deliver(batch, now).ok());
  ASSERT_TRUE(delivery_.Age({}, now + 2 * kHour).ok());
  ASSERT_TRUE(delivery_.Deliver(batch, now + 2 * kHour).ok());
  EXPECT_EQ(StoredUs(), 5);
}

TEST(Batch, Version1StillOpens) {
  const absl::StatusOr<Batch> batch =
      Batch::Unpack(os::ContentOf(STALLPROF_SOURCE_DIR "/tests/fleet/formats/1/spooled.batch"));
  ASSERT_TRUE(batch.ok());
  EXPECT_THAT(batch->functions, testing::Contains(testing::Contains("solve")));
}

}  // namespace
}  // namespace stallprof::fleet
