#include <gmock/gmock.h>

#include <random>

#include "tests/fuzz/targets.h"

namespace stallprof::fuzz {
namespace {

class Fuzzing : public testing::TestWithParam<Target> {};

TEST_P(Fuzzing, KeptInputsAndChangesToThemAreHandled) {
  const std::filesystem::path kept = std::filesystem::path(STALLPROF_FUZZ_INPUTS) / GetParam().name;
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(kept)) {
    std::string input = ReadWhole(file);
    std::seed_seq seed(input.begin(), input.end());
    std::mt19937 random(seed);
    for (int changes = 0; changes < 4 && !input.empty(); ++changes, ++count) {
      EXPECT_EQ(GetParam().run(input), absl::OkStatus()) << file << " after " << changes;
      const std::size_t at = random() % input.size();
      input[at] = static_cast<char>(random());
    }
  }
  EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, Fuzzing, testing::ValuesIn(kTargets),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

}  // namespace stallprof::fuzz
