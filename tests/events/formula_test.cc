#include "events/formula.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace stallprof::events {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::Pair;

Formula Parsed(std::string_view text) { return Formula::Parse(text).value(); }

Formula::Value Evaluate(std::string_view text) {
  const std::map<std::string, Formula::Value> values = {{"a", {6}},
                                                        {"b", {2}},
                                                        {"zero", {0}},
                                                        {"lost", {0, "it was lost"}},
                                                        {"mute", {0, "it read 0", true}}};
  return Parsed(text).Evaluate([&values](const std::string& name) { return values.at(name); });
}

TEST(Formula, FollowsTheRulesOfArithmetic) {
  EXPECT_EQ(Evaluate("1 + a * b").number, 13);
  EXPECT_EQ(Evaluate("(1 + a) * b").number, 14);
  EXPECT_EQ(Evaluate("a - b - 1").number, 3);
  EXPECT_EQ(Evaluate("a / b / 2").number, 1.5);
  EXPECT_EQ(Evaluate("a\u00a0*\u00a0b\u00a0").number, 12);
  EXPECT_EQ(Evaluate("a / -b").number, -3);
  EXPECT_EQ(Evaluate("MAX(A, b) -\n min(a, 1e1 * .5)").number, 1);
}

TEST(Formula, ListsNamesOnceInOrderOfUse) {
  EXPECT_THAT(Parsed("z / L1D.Miss + max(Z, a)").names(), ElementsAre("z", "l1d.miss", "a"));
}

TEST(Formula, GivesAReasonInPlaceOfAnInfinity) {
  EXPECT_EQ(Evaluate("a / zero").reason, "it divides by zero, which is 0");
  EXPECT_EQ(Evaluate("min(1, a / (b - 2))").reason, "it divides by b - 2, which is 0");
  EXPECT_THAT(Evaluate("a * 1e308").reason, HasSubstr("too large"));
}

TEST(Formula, SilentCounterAddsNothingToAWeightedSum) {
  for (const char* text : {"a + mute", "4 * mute + a", "mute + (4 - 1) * mute / 2 + a"}) {
    EXPECT_EQ(Evaluate(text).number, 6) << text;
    EXPECT_EQ(Evaluate(text).reason, "") << text;
  }
}

TEST(Formula, SilentCounterSpoilsAnyOtherResult) {
  for (const char* text : {"mute", "mute + 2 * mute", "1 - mute / a", "b + mute / a", "a / mute",
                           "a - mute", "a + b * mute", "max(0, mute)"}) {
    EXPECT_EQ(Evaluate(text).reason, "it read 0") << text;
  }
  EXPECT_EQ(Evaluate("a + lost").reason, "it was lost");
  EXPECT_EQ(Evaluate("mute + lost + a").reason, "it was lost");
}

TEST(Formula, FindsTheFactorsOfAWeightedSum) {
  EXPECT_THAT(Parsed("a + 2 * (b - c / 4) + a * max(1, 3)").LinearTerms(),
              Optional(ElementsAre(Pair("a", 4), Pair("b", 2), Pair("c", -0.5))));
  for (const char* text : {"a * b", "1 / a", "a + 1", "3", "max(a, 0)", "a / 0"}) {
    EXPECT_EQ(Parsed(text).LinearTerms(), std::nullopt) << text;
  }
}

TEST(Formula, SubstitutionKeepsPrecedenceAndFoldsConstants) {
  const Formula sum = Parsed("a + b");
  const auto expanded = [&sum](std::string_view text) {
    return Parsed(text)
        .Substitute([&sum](const std::string& name) { return name == "s" ? &sum : nullptr; })
        ->Text();
  };
  EXPECT_EQ(expanded("c - s"), "c - (a + b)");
  EXPECT_EQ(expanded("s / (c * d)"), "(a + b) / (c * d)");
  EXPECT_EQ(expanded("(2 - 2) * s + 1 * c / 1 + 512 / 128 * d"), "c + 4 * d");
  EXPECT_EQ(expanded("0 - c"), "0 - c");
}

TEST(Formula, ErrorsGiveTheColumn) {
  for (const auto& [text, error] :
       std::map<std::string, std::string>{{"", "found the end at column 1"},
                                          {"a /", "found the end at column 4"},
                                          {"(a", "expected ')' but found the end at column 3"},
                                          {"a b", "expected an operator but found 'b' at column 3"},
                                          {"1,5", "found ',' at column 2"},
                                          {"min(a)", "expected ',' but found ')' at column 6"},
                                          {"2 * sqrt(a)", "'sqrt' is called at column 5"},
                                          {"a × b", "not printable ASCII at column 3"},
                                          {"1e999", "out of range at column 1"},
                                          {std::string(100'000, '-'), "nests more than 50 deep"}}) {
    EXPECT_THAT(std::string(Formula::Parse(text).status().message()), HasSubstr(error));
  }
}

}  // namespace
}  // namespace stallprof::events
