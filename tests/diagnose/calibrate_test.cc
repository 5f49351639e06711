// All measurements here are synthetic: they are made from a known fixed cost and cost per sample.
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include <random>
#include <regex>
#include <sstream>

#include "diagnose/calibrate/conclusion.h"
#include "diagnose/calibrate/plot.h"
#include "diagnose/calibrate/schedule.h"
#include "diagnose/calibrate/tables.h"
#include "report/units.h"
#include "tests/events/made_up_machines.h"
#include "tests/scratch_directory.h"

namespace stallprof::diagnose {
namespace {

using events::MadeUpMachine;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using Basis = Choice::Basis;
using Verdict = Advice::Verdict;
using Words = std::vector<std::string>;

std::vector<Setting> TimeSettings(const events::Machine& machine, Words& notes) {
  events::Resolver resolver(machine, {});
  return Frequencies({"time", "timer", true}, resolver, notes);
}

struct Synthetic {
  std::string name = "app";
  double fixed = 0.002;
  double heap = 0.001;  // Part of `fixed`.
  double tick_cost = 20e-6;
  double perf_cost = 40e-6;
  double noise = 0;  // Of each copy's time.
  double seconds = 100;
  double events_per_second = 0;  // If not 0, the event is a hardware one.
  std::size_t rounds = 12;
  unsigned seed = 1;

  Subject Make() const {
    Words notes;
    Subject subject{name};
    for (const Setting& setting :
         events_per_second == 0
             ? TimeSettings(MadeUpMachine().machine(), notes)
             : Periods({"misses", "hardware", false}, events_per_second, notes)) {
      subject.series.push_back({setting});
    }
    std::mt19937 random(seed);
    std::normal_distribution<double> normal;
    const auto jitter = [&] { return noise * normal(random); };
    for (std::size_t round = 0; round < rounds; ++round) {
      const double first = jitter();
      const double second = jitter();
      subject.controls.push_back(first - second);
      const double plain = seconds * (1 + (first + second) / 2);
      Observe(subject.baseline, 0, fixed + jitter(), plain);
      Observe(subject.without_heap, 0, fixed - heap + jitter(), plain);
      for (Series& series : subject.series) {
        const Setting& setting = series.setting;
        const double hertz = setting.density * (setting.is_period ? events_per_second : 1);
        const double cost = setting.source == kTickTimer ? tick_cost : perf_cost;
        Observe(series, hertz, fixed + hertz * cost + jitter(), plain);
      }
    }
    return subject;
  }

  void Observe(Series& series, double hertz, double overhead, double plain) const {
    series.rounds.push_back({.seconds = seconds * (1 + overhead),
                             .plain_seconds = plain,
                             .program_seconds = seconds * (1 + overhead),
                             .samples = std::llround(hertz * seconds)});
  }
};

Measurements OfProgram(const Synthetic& program) {
  return {{"./app", "two words"}, true, {0.01, 0.01, 0.01}, {program.Make()}};
}

Choice ChoiceFor(const Synthetic& program, double target) {
  return Advise(program.Make(), target).at(0).choice.value();
}

Words RatesOf(const std::vector<Setting>& settings) {
  Words rates(settings.size());
  std::ranges::transform(settings, rates.begin(), &Setting::Rate);
  return rates;
}

TEST(Estimate, AFewValuesGetStudentsInterval) {
  const Estimate estimate = EstimateOf({5, 1, 4, 2, 3});
  EXPECT_DOUBLE_EQ(estimate.value, 3);
  EXPECT_NEAR(estimate.error, 2.776 * std::sqrt(2.5 / 5), 1e-3);
  EXPECT_TRUE(std::isinf(EstimateOf({1}).error));
}

TEST(Estimate, ADisturbedRoundAmongManyMovesNothing) {
  // Winsorised, they are 3 3 3 4 5 6 7 8 8 8, whose squared deviations add up to 42.5.
  const Estimate estimate = EstimateOf({1, 2, 3, 4, 5, 6, 7, 8, 9, 1000});
  EXPECT_DOUBLE_EQ(estimate.value, 5.5);
  EXPECT_NEAR(estimate.error, 2.571 * std::sqrt(42.5 / (6 * 5)), 1e-3);
}

TEST(Estimate, IntervalsHoldTheTruthNineteenTimesInTwenty) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal(7, 2);
  for (const std::size_t count : {3, 7, 8, 15, 50}) {
    int hits = 0;
    for (int trial = 0; trial < 2000; ++trial) {
      std::vector<double> values(count);
      for (double& value : values) value = normal(random);
      const Estimate estimate = EstimateOf(values);
      hits += estimate.low() < 7 && 7 < estimate.high() ? 1 : 0;
    }
    EXPECT_NEAR(hits, 1900, 40) << count;
  }
}

TEST(Fit, FixedCostIsToldFromTheCostOfSamples) {
  const Subject subject = Synthetic().Make();
  EXPECT_NEAR(PointOf(subject.baseline, subject).overhead.value, 0.002, 1e-9);
  EXPECT_NEAR(HeapTrackingOf(subject).value, 0.001, 1e-9);
  EXPECT_NEAR(PointOf(subject.series.front(), subject).seconds_per_sample->value, 20e-6, 1e-9);
  const Point fastest = PointOf(subject.series.back(), subject);
  EXPECT_NEAR(fastest.seconds_per_sample->value, 40e-6, 1e-9);
  EXPECT_NEAR(fastest.samples_per_second, 4000 / 1.162, 0.1);
  EXPECT_FALSE(PointOf(subject.baseline, subject).seconds_per_sample);
}

TEST(Fit, TheRateIsRoundedDownFromWhereTheLineMeetsTheTarget) {
  const Choice choice = ChoiceFor({.tick_cost = 45e-6}, 0.01);  // 0.008 / 45 µs is 177.8 Hz.
  EXPECT_EQ(choice.setting.Rate(), "f170");
  EXPECT_EQ(choice.basis, Basis::kFitted);
  EXPECT_NEAR(choice.overhead.value, 0.002 + 170 * 45e-6, 1e-9);
}

TEST(Fit, TheTickRateStandsWhileTheDearerSourceWouldGiveNoMore) {
  const Choice choice = ChoiceFor({}, 0.01);
  EXPECT_EQ(choice.setting.Rate(), "f250");
  EXPECT_EQ(choice.basis, Basis::kMeasured);
  EXPECT_EQ(ChoiceFor({}, 0.033).setting.Rate(), "f770");
  EXPECT_EQ(ChoiceFor({}, 0.033).setting.source, "task-clock");
}

TEST(Fit, ARateOutsideThoseMeasuredIsMarkedAndBounded) {
  EXPECT_EQ(ChoiceFor({}, 0.019).setting.Rate(), "f420");
  EXPECT_EQ(ChoiceFor({}, 0.019).basis, Basis::kExtrapolated);
  EXPECT_EQ(ChoiceFor({.perf_cost = 1e-7}, 0.01).setting.Rate(), "f16000");
  EXPECT_EQ(ChoiceFor({.perf_cost = 1e-7}, 0.01).basis, Basis::kExtrapolated);
}

TEST(Fit, CheapSamplesAtHighRatesDoNotFlatterTheLowOnes) {
  Subject subject = Synthetic().Make();
  for (Observation& round : subject.series.back().rounds) round.seconds = 108;  // Half the cost.
  EXPECT_EQ(Advise(subject, 0.033)[0].choice->setting.Rate(), "f770");
}

TEST(Fit, APeriodFollowsFromHowOftenTheEventHappens) {
  // 200 samples a second are affordable, which is 1 in 48.8K.
  const Choice choice = ChoiceFor({.events_per_second = 1e7}, 0.01);
  EXPECT_THAT(choice.setting.Options(), ElementsAre("-e", "misses@49K"));
  EXPECT_NEAR(choice.samples_per_second, 197, 1);
  EXPECT_EQ(ChoiceFor({.events_per_second = 1e4}, 0.01).setting.Rate(), "1K");
}

TEST(Fit, UnderNoiseTheStatedIntervalHoldsTheTrueOverheadOfTheRate) {
  int hits = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    const Choice choice = ChoiceFor({.tick_cost = 45e-6, .noise = 0.003, .seed = seed}, 0.01);
    const double cost = choice.setting.source == kTickTimer ? 45e-6 : 40e-6;
    const double truth = 0.002 + cost * choice.setting.density;
    hits += std::abs(truth - choice.overhead.value) < choice.overhead.error ? 1 : 0;
  }
  EXPECT_GE(hits, 180);
}

TEST(Conclusion, ItIsACommandThatAShellTakes) {
  const Measurements measurements = OfProgram({.tick_cost = 45e-6});
  const Conclusion conclusion = Conclude(measurements, 0.01).at(0);
  EXPECT_EQ(conclusion.command, "stallprof run -e time@f170 -- ./app 'two words'");
  EXPECT_THAT(conclusion.text, HasSubstr("(fitted)"));
}

TEST(Conclusion, ANoisyControlGivesNoRate) {
  Measurements measurements = OfProgram({.noise = 0.03});
  const Conclusion conclusion = Conclude(measurements, 0.01).at(0);
  EXPECT_EQ(conclusion.advice.verdict, Verdict::kTooNoisy);
  EXPECT_THAT(conclusion.command, IsEmpty());
  EXPECT_THAT(conclusion.text, HasSubstr("Too noisy to tell 1%"));
  EXPECT_EQ(Conclude(measurements, 0.1)[0].advice.verdict, Verdict::kRate);
  measurements.ran_together = false;
  EXPECT_THAT(Conclude(measurements, 0.01)[0].text, HasSubstr("--together"));
}

TEST(Conclusion, ASteadyDifferenceOfPlainCopiesOrALuckyControlGivesNoRateEither) {
  Subject biased = Synthetic().Make();
  std::ranges::fill(biased.controls, 0.012);
  EXPECT_EQ(Advise(biased, 0.01)[0].verdict, Verdict::kTooNoisy);
  for (unsigned seed = 0; seed < 20; ++seed) {
    Subject lucky = Synthetic{.noise = 0.05, .seed = seed}.Make();
    std::ranges::fill(lucky.controls, 0);
    EXPECT_FALSE(Advise(lucky, 0.01)[0].choice) << seed;
  }
}

TEST(Conclusion, CostlyHeapTrackingIsTurnedOff) {
  const Measurements measurements = OfProgram({.fixed = 0.03, .heap = 0.0231});
  const Conclusion conclusion = Conclude(measurements, 0.01).at(0);
  EXPECT_EQ(conclusion.advice.verdict, Verdict::kFixedCost);
  EXPECT_THAT(conclusion.command, HasSubstr("-e time@f150 --no-heap --"));
  EXPECT_THAT(conclusion.text, HasSubstr("(extrapolated)"));
}

TEST(Conclusion, AShortProgramIsToldToRunLongerEvenInNoise) {
  const Measurements measurements = OfProgram({.fixed = 0.2, .noise = 0.03, .seconds = 0.05});
  const Conclusion conclusion = Conclude(measurements, 0.01).at(0);
  EXPECT_THAT(conclusion.command, IsEmpty());
  EXPECT_THAT(conclusion.text, HasSubstr("an input that takes 4.00 s or more"));
  EXPECT_THAT(Conclude(OfProgram({.fixed = 0.03}), 0.01)[0].text, HasSubstr("still 2.9%"));
}

TEST(Conclusion, AProgramThatRunsForASetTimeIsFoundOut) {
  Subject subject = Synthetic{.tick_cost = 0, .perf_cost = 0}.Make();
  for (Observation& round : subject.series.back().rounds) round.sampler_seconds = 2;
  EXPECT_EQ(Advise(subject, 0.01)[0].verdict, Verdict::kUnequalWork);
}

Measurements OfKernels() {
  return {.start_up_seconds = {0.01, 0.011},
          .subjects = {Synthetic{.name = "compute"}.Make(),
                       Synthetic{.name = "deep-stacks", .tick_cost = 90e-6}.Make(),
                       Synthetic{.name = "memory", .noise = 0.05}.Make(),
                       Synthetic{.name = "malloc", .fixed = 0.03, .heap = 0.021}.Make()}};
}

TEST(Conclusion, TheDearestKernelDecidesAndTheExceptionsAreNamed) {
  const Measurements measurements = OfKernels();
  const Conclusion conclusion = Conclude(measurements, 0.01).at(0);
  EXPECT_EQ(conclusion.command, "stallprof run -e time@f88 -- ./app");
  EXPECT_THAT(conclusion.text,
              EndsWith("on the deep-stacks kernel (fitted). It also fits compute. Too noisy to "
                       "tell: memory. On malloc the fixed cost leaves no room without --no-heap."));
}

TEST(Conclusion, NoiseIsNotHiddenBehindOneKernelsFixedCost) {
  Measurements measurements = OfKernels();
  measurements.subjects.erase(measurements.subjects.begin(), measurements.subjects.begin() + 2);
  EXPECT_EQ(Conclude(measurements, 0.01).at(0).advice.verdict, Verdict::kTooNoisy);
}

TEST(Fit, AnEventThatCostsMuchEvenWithFewSamplesGetsNoRate) {
  Subject subject = Synthetic{.events_per_second = 1e7}.Make();
  for (Series& series : subject.series) {
    for (Observation& round : series.rounds) round.seconds += 5;
  }
  const Measurements measurements{{"./app"}, true, {0.01, 0.01}, {subject}};
  const Conclusion conclusion = Conclude(measurements, 0.01).at(0);
  EXPECT_THAT(conclusion.command, IsEmpty());
  EXPECT_THAT(conclusion.text, HasSubstr("5.2% ± 0.1 even at 1 in 1M"));
}

TEST(CalibrationText, ItFitsTheWidthAndEndsWithTheCommand) {
  for (const std::size_t width : {40, 60, 80, 200}) {
    std::ostringstream text;
    WriteCalibrationText(OfKernels(), 0.01, {width, false}, text);
    const Words lines = absl::StrSplit(text.str(), '\n');
    for (const std::string& line : lines) EXPECT_LE(report::Width(line), width) << line;
    EXPECT_THAT(text.str(), HasSubstr("16.2% ± 0.1"));
    EXPECT_THAT(text.str(), EndsWith("\n    stallprof run -e time@f88 -- ./app\n"));
  }
}

TEST(Plot, EachMarkLiesOnItsLevelAndColourAddsNothing) {
  const Plot plot{"Title",
                  {"1K", "1M"},
                  {{"memory", {{0.04, 0}, {0.01, 0.006}}}, {"malloc", {{0.016, 0}, {-0.02, 0}}}},
                  0.01};
  const std::string plain = Draw(plot, {40, false});
  EXPECT_EQ(plain, R"(Title
    4% |     m
  2.5% |
  1.6% |       a           :
    1% |===================m========
 0.63% |                   :
  0.4% |                   :
 0.25% |
 0.16% |
 ≤0.1% |                     a
       +----------------------------
              1K            1M
m memory, a malloc, with dots for the
95% interval and === for the target
)");
  const std::string coloured = Draw(plot, {40, true});
  EXPECT_NE(coloured, plain);
  EXPECT_EQ(std::regex_replace(coloured, std::regex("\x1b\\[[0-9]+m"), ""), plain);
}

Words ChosenOn(const MadeUpMachine& machine, Words& notes, const Words& named = {}) {
  events::Resolver resolver = machine.resolver();
  EventProbe probe(resolver.machine(), {STALLPROF_SOURCE_DIR "/events/metrics"}, *resolver.book());
  const std::vector<ChosenEvent> chosen = ChooseEvents(named, resolver, probe, notes).value();
  Words names;
  for (const ChosenEvent& event : chosen) {
    names.push_back(event.name);
    if (event.counts_time) continue;
    for (const Setting& setting : Periods(event, 1e7, notes)) {
      EXPECT_TRUE(resolver.Resolve(setting.Options()[1]).ok()) << setting.Options()[1];
    }
  }
  return names;
}

TEST(Settings, WithCountersCyclesLoadsAndMissesAreMeasuredToo) {
  for (const char* cpu : {"skylake-sp", "sapphire-rapids", "raptor-lake", "zen4", "neoverse-v1"}) {
    Words notes;
    EXPECT_THAT(ChosenOn({events::SysfsOf(cpu)}, notes),
                ElementsAre("time", "page-faults", "cycles", "mem", "PAPI_L1_DCM"))
        << cpu;
  }
}

TEST(Settings, WhatThisMachineLacksIsLeftOutWithTheReason) {
  Words notes;
  EXPECT_THAT(ChosenOn({.counters = 0}, notes), ElementsAre("time", "page-faults"));
  EXPECT_THAT(notes, Contains(HasSubstr("cycles, mem, cache-misses (this machine exposes no")));
  EXPECT_THAT(ChosenOn({.paranoid = 3}, notes), ElementsAre("time"));
  EXPECT_THAT(ChosenOn({}, notes, {"Time", "time"}), ElementsAre("time"));
}

TEST(Settings, TheTickRateIsAmongTheFrequenciesAndPartsTheSources) {
  Words notes;
  events::Machine machine = MadeUpMachine().machine();
  machine.tick_ns = 3'333'333;
  const std::vector<Setting> settings = TimeSettings(machine, notes);
  ASSERT_THAT(RatesOf(settings), ElementsAre("f100", "f300", "f500", "f1000", "f4000"));
  EXPECT_EQ(settings[1].source, kTickTimer);
  EXPECT_EQ(settings[2].source, "task-clock");
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_THAT(RatesOf(TimeSettings(MadeUpMachine{.paranoid = 3}.machine(), notes)),
              ElementsAre("f100", "f250"));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("from 500 Hz up")));
}

TEST(Settings, PeriodsRunFrom1KTo1MUnlessThatWouldStallTheProgram) {
  Words notes;
  const ChosenEvent hardware{"cycles", "hardware", false};
  EXPECT_THAT(RatesOf(Periods(hardware, 1e7, notes)), ElementsAre("1M", "128K", "32K", "8K", "1K"));
  EXPECT_THAT(RatesOf(Periods({"faults", "software", false}, 2000, notes)),
              ElementsAre("16", "4", "1"));
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_THAT(RatesOf(Periods(hardware, 3e9, notes)), ElementsAre("64M", "16M", "4M", "1M"));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("at 1 in 128K or denser")));
}

TEST(Schedule, CopiesRunTogetherOnlyIfTheyWriteNothingAndFitInMemory) {
  const auto at_once = [](double peak, std::optional<double> written, Company company) {
    return Arrange({1, 1, peak, written}, company, 10e9).copies_at_once;
  };
  EXPECT_EQ(at_once(1e6, 0, Company::kIfSafe), kMostCopies);
  EXPECT_EQ(at_once(1e9, 0, Company::kIfSafe), 5);
  EXPECT_EQ(at_once(2e9, 0, Company::kIfSafe), 1);
  EXPECT_EQ(at_once(1e6, 1, Company::kIfSafe), 1);
  EXPECT_EQ(at_once(1e6, std::nullopt, Company::kIfSafe), 1);
  EXPECT_EQ(at_once(2e9, 1, Company::kTogether), 3);
  EXPECT_EQ(at_once(1e6, 0, Company::kSerial), 1);
  EXPECT_THAT(Batches(7, 5), ElementsAre(3, 2, 2));
  EXPECT_THAT(Batches(7, 1), ElementsAre(7));
}

TEST(Schedule, AJobsMemoryLimitCountsAsWellAsTheMachines) {
  const ScratchDirectory root;
  const auto write = [&root](const std::filesystem::path& file, const char* text) {
    std::filesystem::create_directories(root.path() / file.parent_path());
    std::ofstream(root.path() / file) << text;
  };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  EXPECT_EQ(AvailableBytes(root.path()), 8000 * 1024);
  write("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "5000\n");
  EXPECT_EQ(AvailableBytes(root.path()), 5000);
  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "4000\n");
  EXPECT_EQ(AvailableBytes(root.path()), 4000);
}

TEST(Schedule, RoundsFillTheTimeWithinBounds) {
  const Budget unasked(std::nullopt, true);
  EXPECT_EQ(unasked.Rounds(0.01), 50);
  EXPECT_EQ(unasked.Rounds(9), 10);
  EXPECT_EQ(unasked.Rounds(60), 5);
  EXPECT_EQ(unasked.Rounds(290), 3);
  EXPECT_FALSE(unasked.Affords(310));
  EXPECT_TRUE(Budget(3600, true).Affords(310));
  EXPECT_FALSE(Budget(60, true).Affords(40));
  EXPECT_TRUE(IsHopeless({0.05, -0.05, 0}, 5, 0.01));
  EXPECT_FALSE(IsHopeless({0.01, -0.01, 0}, 5, 0.01));
  EXPECT_FALSE(IsHopeless({0.05, -0.05}, 5, 0.01));
}

}  // namespace
}  // namespace stallprof::diagnose
