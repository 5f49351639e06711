#include "events/papi.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "events/papi_components.h"

namespace stallprof::events {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

TEST(PapiPreset, SumsAndDifferencesKeepTheirSigns) {
  EXPECT_THAT(*DerivePreset("NOT_DERIVED", "", {"a"}), ElementsAre(FieldsAre("a", 1)));
  EXPECT_THAT(*DerivePreset("DERIVED_ADD", "", {"a", "b"}),
              ElementsAre(FieldsAre("a", 1), FieldsAre("b", 1)));
  EXPECT_THAT(*DerivePreset("DERIVED_SUB", "", {"a", "b", "c"}),
              ElementsAre(FieldsAre("a", 1), FieldsAre("b", -1), FieldsAre("c", -1)));
}

TEST(PapiPreset, LinearFormulasBecomeFactors) {
  EXPECT_THAT(*DerivePreset("DERIVED_POSTFIX", "N0|N1|N2|+|4|*|-|", {"a", "b", "c"}),
              ElementsAre(FieldsAre("a", 1), FieldsAre("b", -4), FieldsAre("c", -4)));
  EXPECT_THAT(*DerivePreset("DERIVED_POSTFIX", "512|128|/|N1|*", {"unused", "b"}),
              ElementsAre(FieldsAre("b", 4)));
}

TEST(PapiPreset, OtherFormulasAreRefused) {
  for (const char* formula : {"N0|N1|/|", "N0|N1|*|", "N0|2|/|", "N0|1|+|", "N0|#|*|", "N0|0|/|",
                              "N2|", "N0|+|", "N0|N1|", "0|N0|-|", "N0|40000|*|", ""}) {
    EXPECT_FALSE(DerivePreset("DERIVED_POSTFIX", formula, {"a", "b"}).ok()) << formula;
  }
  EXPECT_FALSE(DerivePreset("DERIVED_PS", "", {"cycles", "a"}).ok());
  EXPECT_FALSE(DerivePreset("DERIVED_CMPD", "", {"a", "b"}).ok());
  EXPECT_FALSE(DerivePreset("NOT_DERIVED", "", {}).ok());
}

// The names are those that PAPI's rapl and powercap components give.
TEST(PapiComponents, OfAPowerMeterOnlyTheEnergyAddsUp) {
  using enum PapiValue;
  EXPECT_EQ(KindOfPapiValue("rapl", "rapl:::PACKAGE_ENERGY:PACKAGE0"), kWrappingEnergy);
  EXPECT_EQ(KindOfPapiValue("powercap", "powercap:::energy_uj:zone0"), kWrappingEnergy);
  EXPECT_EQ(KindOfPapiValue("rapl", "rapl:::THERMAL_SPEC_CNT:PACKAGE0"), kReading);
  EXPECT_EQ(KindOfPapiValue("powercap", "powercap:::MAX_ENERGY_RANGE_UJ:ZONE0"), kReading);
  EXPECT_EQ(KindOfPapiValue("powercap", "powercap:::POWER_LIMIT_A_UW:ZONE0"), kReading);
  EXPECT_EQ(KindOfPapiValue("coretemp", "coretemp:::hwmon0:temp1_input"), kReading);
  EXPECT_EQ(KindOfPapiValue("net", "net:::lo:rx:bytes"), kCount);
}

}  // namespace
}  // namespace stallprof::events
