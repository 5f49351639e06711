#include "report/formats.h"

#include <gtest/gtest.h>

#include <sstream>

#include "analysis/views.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

using analysis::Table;
using Type = analysis::Column::Type;

TEST(Csv, NamesStayText) {
  const Table table{{{"name", Type::kText}, {"self", Type::kShare}},
                    {{"=1+1", 0.5}, {"map<a, \"b\">", {}}, {"@x\ny", -0.25}}};
  std::ostringstream out;
  WriteCsv(table, out);
  EXPECT_EQ(out.str(), "name,self\n'=1+1,0.5\n\"map<a, \"\"b\"\">\",\n\"'@x\ny\",-0.25\n");
}

TEST(Text, FitsTheTerminalAndCannotDriveIt) {
  const Table table{{{"name", Type::kText},
                     {"self", Type::kShare},
                     {"self_error", Type::kShare, false},
                     {"module", Type::kText}},
                    {{"\x1b[2J" + std::string(300, 'n'), 0.35, 0.012, std::string(80, 'm')}}};
  for (const std::size_t width : {40, 80, 132}) {
    std::stringstream out;
    WriteText(table, {width, false}, out);
    EXPECT_EQ(out.str().find('\x1b'), std::string::npos);
    EXPECT_NE(out.str().find("35% ± 1"), std::string::npos);
    for (std::string line; std::getline(out, line);) EXPECT_LE(Width(line), width);
  }
}

TEST(Units, AsPeopleWriteThem) {
  EXPECT_EQ(FormatCount(9920), "9,920");
  EXPECT_EQ(FormatBytes(412e6), "412 MB");
  EXPECT_EQ(FormatBytes(999'600), "1.0 MB");
  EXPECT_EQ(FormatPercent(0.006), "0.6%");
  EXPECT_EQ(Printable("gr\xc3\xb6\xff\xc2\x9b"), "gr\xc3\xb6??");
  EXPECT_EQ(ShellQuoted("it's"), "'it'\\''s'");
}

TEST(Top, TreeKeepsTheHeaviestRowsUnderTheirCallers) {
  Table tree{{{"name", Type::kText}, {"total", Type::kShare}, {"depth", Type::kCount}},
             {{"main", 1.0, 0L}, {"a", 0.6, 1L}, {"a1", 0.1, 2L}, {"b", 0.4, 1L}, {"b1", 0.4, 2L}}};
  analysis::KeepTop(tree, 3);
  ASSERT_EQ(tree.rows.size(), 3);
  EXPECT_EQ(std::get<std::string>(tree.rows[2][0]), "b");
}

}  // namespace
}  // namespace stallprof::report
