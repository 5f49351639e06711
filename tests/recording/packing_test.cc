#include "recording/packing.h"

#include <gtest/gtest.h>

#include <random>

#include "recording/file.h"

namespace stallprof::recording {
namespace {

// Synthetic records of every type and length, whose words recur, creep or are random.
std::string RandomRecords(std::mt19937_64& random, int count) {
  std::string records;
  std::uint64_t creeping = random();
  for (int i = 0; i < count; ++i) {
    std::string body;
    for (std::uint64_t words = random() % 30; words > 0; --words) {
      const std::array choices = {random() % 4, (random() % 12) << 16, creeping += random() % 99,
                                  random() % 8 == 0 ? random() : ~std::uint64_t{0}};
      body.append(BytesOf(choices[random() % choices.size()]));
    }
    AppendRecord(records, static_cast<RecordType>(random() % 24), body);
  }
  return records;
}

TEST(Packing, AnyRecordsComeBackAsTheyWere) {
  std::mt19937_64 random(3);
  for (const int count : {0, 1, 10, 100, 5000}) {
    const std::string records = RandomRecords(random, count);
    const std::string packed = Pack(records);
    std::string unpacked = "what was there before";
    ASSERT_TRUE(Unpack(packed, records.size(), unpacked));
    EXPECT_EQ(unpacked, records) << count;
    if (count >= 100) {
      EXPECT_LT(packed.size(), records.size() / 2);
    }
  }
}

TEST(Packing, DamageNeverPassesTheLimitAndACutIsNoticed) {
  std::mt19937_64 random(4);
  const std::string records = RandomRecords(random, 100);
  const std::string packed = Pack(records);
  std::string unpacked;
  EXPECT_FALSE(Unpack(packed, records.size() - 1, unpacked));
  for (std::size_t at = 0; at < packed.size(); ++at) {
    EXPECT_FALSE(Unpack(packed.substr(0, at), records.size(), unpacked)) << at;
    std::string damaged = packed;
    damaged[at] = static_cast<char>(random());
    Unpack(damaged, records.size(), unpacked);
    EXPECT_LE(unpacked.size(), records.size()) << at;
  }
}

}  // namespace
}  // namespace stallprof::recording
