// The machines are made up. The expected codes are those of Linux's drivers and of the vendors.
#include "events/precise.h"

#include <gmock/gmock.h>

#include "events/data_source.h"
#include "events/spe.h"
#include "tests/events/made_up_machines.h"

namespace stallprof::events {
namespace {

using testing::HasSubstr;

Event Resolved(std::string_view text, const MadeUpMachine& machine) {
  return machine.resolver().Resolve(text).value();
}

void ExpectLoadLatency(const perf_event_attr& event, std::uint32_t type, std::uint64_t config) {
  EXPECT_EQ(event.type, type);
  EXPECT_EQ(event.config, config);
  EXPECT_EQ(event.config1, 0x1e);
  EXPECT_EQ(event.precise_ip, 2);
  EXPECT_EQ(event.sample_type & kAccessFields, kAccessFields);
  EXPECT_EQ(event.sample_type & (1 << 24), 0) << "WEIGHT_STRUCT beside WEIGHT is refused";
  EXPECT_TRUE(event.wakeup_events == 1 && !event.watermark) << "or PEBS would batch its records";
  EXPECT_TRUE(event.exclude_kernel && event.sample_period != 0);
}

TEST(Loads, OnSkylakeAreOnePreciseEvent) {
  const Event event = Resolved("MEM", {SysfsOf("skylake-sp")});
  EXPECT_EQ(event.source, "hardware");
  ASSERT_EQ(event.sources.size(), 1);
  ASSERT_EQ(event.sources[0].members.size(), 1);
  ExpectLoadLatency(event.sources[0].sampled(), 4, 0x01cd);
}

TEST(Loads, OnSapphireRapidsFollowTheAuxiliaryLeader) {
  const MadeUpMachine machine{SysfsOf("sapphire-rapids")};
  const Source source = Resolved("mem@10007", machine).sources.at(0);
  ASSERT_EQ(source.members.size(), 2);
  EXPECT_EQ(source.members[0].config, 0x8203);
  EXPECT_EQ(source.members[0].sample_period, 0);
  EXPECT_EQ(source.trigger, 1);
  ExpectLoadLatency(source.sampled(), 4, 0x01cd);
  EXPECT_EQ(source.sampled().sample_period, 10007);
  EXPECT_EQ(Resolved("r01cd", machine).sources.at(0).members.at(0).config, 0x8203);
  EXPECT_EQ(Resolved("r03cd", machine).sources.at(0).sampled().config, 0x02cd);
}

TEST(Loads, OnRaptorLakeAreOpenedOnBothKindsOfCore) {
  const MadeUpMachine machine{SysfsOf("raptor-lake")};
  const Event loads = Resolved("mem", machine);
  ASSERT_EQ(loads.sources.size(), 2);
  EXPECT_EQ(loads.sources[0].members.at(0).config, 0x8203);
  ExpectLoadLatency(loads.sources[0].sampled(), 4, 0x01cd);
  ASSERT_EQ(loads.sources[1].members.size(), 1);
  ExpectLoadLatency(loads.sources[1].sampled(), 7, 0x05d0);

  const Event cycles = Resolved("cycles", machine);
  ASSERT_EQ(cycles.sources.size(), 2);
  EXPECT_EQ(cycles.sources[0].sampled().config, 0x400000000);
  EXPECT_EQ(cycles.sources[1].sampled().config, 0x700000000);
  EXPECT_FALSE(cycles.sources[0].is_scaled) << "or the other cores' time would count twice";

  const Event misses = Resolved("MEM_LOAD_RETIRED.L1_MISS@32K", machine);
  ASSERT_EQ(misses.sources.size(), 1);
  EXPECT_EQ(misses.sources[0].sampled().config, 0x08d1);
  EXPECT_EQ(misses.sources[0].sampled().precise_ip, 2);
  EXPECT_EQ(misses.period, 32768);
  EXPECT_THAT(misses.note, HasSubstr("performance cores only"));
}

TEST(Precision, IsAskedOnlyOfIntelEventsThatHaveAddresses) {
  const MadeUpMachine skylake{SysfsOf("skylake-sp")};
  EXPECT_EQ(Resolved("r81d0", skylake).sources.at(0).sampled().precise_ip, 2);
  for (const char* name : {"PAPI_L1_DCM", "PAPI_FP_OPS", "cache-misses"}) {
    EXPECT_EQ(Resolved(name, skylake).sources.at(0).sampled().precise_ip, 0) << name;
  }
}

TEST(Loads, OnACpuOfEfficiencyCoresHaveTheirCode) {
  MadeUpMachine sierra_forest{SysfsOf("skylake-sp")};
  sierra_forest.sysfs["bus/event_source/devices/cpu/events/mem-loads"] =
      "event=0xd0,umask=0x5,ldlat=3";
  ExpectLoadLatency(Resolved("mem", sierra_forest).sources.at(0).sampled(), 4, 0x05d0);
}

TEST(Loads, OnZen4ComeFromIbs) {
  MadeUpMachine machine{SysfsOf("zen4")};
  const Source filtered = Resolved("mem@100007", machine).sources.at(0);
  EXPECT_EQ(filtered.sampled().type, 11);
  EXPECT_EQ(filtered.sampled().config, 1 << 19);
  EXPECT_EQ(filtered.sampled().config2, 1);
  EXPECT_EQ(filtered.sampled().sample_period, 100000);
  EXPECT_TRUE(filtered.sampled().exclude_kernel && !filtered.sampled().exclude_guest);
  EXPECT_FALSE(filtered.is_polled);
  EXPECT_EQ(Resolved("mem@1", machine).period, 0x90);

  machine.sysfs.erase("bus/event_source/devices/ibs_op/format/swfilt");
  EXPECT_THAT(Resolved("mem", machine).note, HasSubstr("perf_event_paranoid=1"));
  machine.paranoid = 1;
  const Source unfiltered = Resolved("mem", machine).sources.at(0);
  EXPECT_FALSE(unfiltered.sampled().exclude_kernel || unfiltered.sampled().exclude_hv);
  EXPECT_TRUE(unfiltered.is_polled) << "a signal raised in the kernel would interrupt a call";
}

TEST(Loads, OnNeoverseV1ComeFromSpe) {
  const MadeUpMachine machine{SysfsOf("neoverse-v1")};
  const Source source = Resolved("mem", machine).sources.at(0);
  EXPECT_EQ(source.format, Source::Format::kNeoverseSpe);
  EXPECT_EQ(source.sampled().type, 9);
  EXPECT_EQ(source.sampled().config, 0x200010001) << "loads, jitter and timestamps; no pa_enable";
  EXPECT_EQ(source.sampled().config1, 2);
  EXPECT_TRUE(source.is_polled && !source.sampled().freq);
  EXPECT_EQ(source.sampled().sample_period % 256, 0);
  EXPECT_EQ(Resolved("mem@100", machine).period, 1024);
  EXPECT_THAT(Resolved("mem@f200", machine).note, HasSubstr("one operation in"));
}

TEST(Loads, ComeFromTheTimerWithoutThoseAndSaySo) {
  MadeUpMachine guest{SysfsOf("skylake-sp")};
  guest.sysfs.erase("bus/event_source/devices/cpu/events/mem-loads");
  for (const MadeUpMachine& machine :
       {guest, MadeUpMachine{.counters = 0},
        MadeUpMachine{.sysfs = SysfsOf("skylake-sp"), .paranoid = 3}}) {
    const Event event = Resolved("mem@32K", machine);
    EXPECT_EQ(event.source, "timer");
    EXPECT_THAT(event.note, HasSubstr("no latencies"));
  }
}

// The first five are from a Skylake-SP, with the levels that perf prints for them.
TEST(DataSource, GivesTheLevelAndTheTlb) {
  EXPECT_EQ(LevelOf(0x11868100242), Level::kFillBuffer);
  EXPECT_EQ(LevelOf(0x1026a100142), Level::kL1);
  EXPECT_EQ(LevelOf(0x10468100442), Level::kL2);
  EXPECT_EQ(LevelOf(0x10650100842), Level::kL3);
  EXPECT_EQ(MissedTlb(0x10650100842), true);
  EXPECT_EQ(MissedTlb(0x10668100842), false);
  EXPECT_EQ(LevelOf(0x1e05080021), Level::kUnknown);
  // As Linux 6.2 gives a hit in a Zen 3's own L3.
  EXPECT_EQ(
      LevelOf((PERF_MEM_LVL_L3 | PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_HIT) << PERF_MEM_LVL_SHIFT),
      Level::kL3);
  EXPECT_EQ(MissedTlb(0x1e05080021), std::nullopt);
  EXPECT_EQ(LevelOf(0x3a00000042), Level::kRemote) << "by number and the remote bit alone";
  EXPECT_EQ(LevelOf(0x600000882), Level::kBeyondL3);
  EXPECT_EQ(LevelOf(0x600000082), Level::kBeyondL3) << "as Intel's driver writes it";
  EXPECT_EQ(LevelOf(0x81600008840), Level::kL3) << "Zen 3's own L3";
  EXPECT_EQ(LevelOf(0x103600008040), Level::kRemote) << "a cache of another Zen node";
  EXPECT_EQ(LevelOf(0x184), Level::kUnknown) << "a store that missed L1";
  EXPECT_EQ(LevelOf(0x1042), Level::kRam) << "by the old flags alone";
}

// The address and the two latencies are Arm's own test vectors; the rest is synthetic.
TEST(Spe, ReadsRecordsAcrossTheEndOfItsBuffer) {
  const std::vector<std::uint8_t> bytes = {
      0xb0, 0x34, 0x12, 0x40, 0,    0,    0,    0,    0x80,  // A PC at EL0.
      0x49, 0x00, 0x52, 0x3e, 0x01,  // A load that went to L3, past the TLB.
      0x99, 0x07, 0x00, 0x98, 0x0b, 0x00, 0x21, 0x98, 0xff, 0xff,  // The last is counter 8.
      0xb2, 0xc0, 0x26, 0xc2, 0x07, 0x20, 0xfc, 0xff, 0x00, 0x65,
      1,    1,    1,    1,    0x00, 0x01, 0x49, 0x01, 0x01,  // A store.
      0xb0, 0x01, 0x01};                                     // Cut short.
  std::array<std::uint8_t, 64> circle{};
  for (std::size_t i = 0; i < bytes.size(); ++i) circle[(50 + i) % 64] = bytes[i];
  SpeReader reader(circle, 50, 50 + bytes.size());
  const SpeRecord load = reader.Next().value();
  EXPECT_TRUE(load.is_load && !load.in_kernel);
  EXPECT_EQ(load.ip, 0x401234);
  EXPECT_EQ(load.address, 0xfffc2007c226c0);
  EXPECT_EQ(load.latency, 11);
  EXPECT_EQ(LevelOf(load.DataSource(false)), Level::kL3);
  EXPECT_EQ(MissedTlb(load.DataSource(false)), true);
  EXPECT_NE(SpeRecord{.source = 9}.DataSource(true) & kFromPeer, 0);
  EXPECT_EQ(SpeRecord{.source = 11}.DataSource(true) & kFromPeer, 0);
  EXPECT_FALSE(reader.Next().value().is_load);
  EXPECT_FALSE(reader.Next());
  EXPECT_FALSE(SpeReader(circle, 0, 1000).Next()) << "more than the buffer can hold";
}

}  // namespace
}  // namespace stallprof::events
