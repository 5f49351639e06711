// Synthetic recordings, whose samples carry addresses as a precise hardware event's would.
#include <gmock/gmock.h>

#include <map>
#include <random>

#include "analysis/data_view.h"
#include "profile/frame_roles.h"
#include "profile/open.h"
#include "profile/sample_codec.h"
#include "recording/launch.h"
#include "tests/scratch_directory.h"

namespace stallprof::profile {
namespace {

using recording::AllocationRecord;
using recording::AppendRecord;
using recording::BytesOf;
using testing::ElementsAre;
using testing::Pair;

constexpr std::uint64_t kHeap = 0x10000000;

// One program image. Its binary does not exist, so site 0xa is named "app+0xa".
class Image {
 public:
  explicit Image(std::uint32_t serial = 1, std::uint32_t parent = 0, std::uint64_t at = 0)
      : serial_(serial) {
    AppendRecord(records_, recording::ProcessStartRecord{at, 100 + serial, 1, serial, parent});
    AppendRecord(records_, recording::ThreadStartRecord{at, 100 + serial});
    AppendRecord(records_, recording::ModuleRecord{.id = 1}, "/absent/app");
  }

  void Allocate(std::uint64_t at, std::uint64_t address, std::uint64_t bytes, std::uint64_t site,
                std::uint32_t thinning = 1, std::uint16_t flags = 0) {
    AppendRecord(records_, AllocationRecord{at, address, bytes, thinning, 0, flags, {0, 1, 1}},
                 BytesOf(recording::MakeFrame(1, site)));
  }

  void Release(std::uint64_t at, std::uint64_t address, std::uint64_t unmapped_bytes = 0) {
    AppendRecord(records_, recording::ReleaseRecord{at, address, unmapped_bytes});
  }

  void Sample(std::uint64_t at, std::uint64_t address, std::uint64_t latency = 0) {
    const std::array<std::uint64_t, 4> tail = {address, latency, 0, recording::MakeFrame(1, 0x999)};
    AppendRecord(
        records_,
        recording::SampleRecord{at, 1000, 0, 0, recording::SampleRecord::kHasAccess, {0, 1, 1}},
        BytesOf(tail));
  }

  void WriteBeside(const std::filesystem::path& launch) const {
    ASSERT_TRUE(recording::FileWriter::Create(recording::ProcessPath(launch, serial_))
                    ->Append(records_)
                    .ok());
  }

 private:
  std::uint32_t serial_;
  std::string records_;
};

class Buckets : public testing::Test {
 protected:
  std::map<std::string, std::int64_t> SamplesByBucket(const std::vector<Image>& images) {
    const std::filesystem::path path = recording::LaunchPath(directory_.path(), 0);
    recording::FileWriter file = recording::FileWriter::Create(path).value();
    const recording::Launch launch{.page_bytes = 4096,
                                   .events = {{"loads", "hardware", false, false, 1000}}};
    EXPECT_TRUE(recording::Append(file, launch).ok());
    for (const Image& image : images) image.WriteBeside(path);
    const Profile profile = OpenProfile(directory_.path()).value();
    std::map<std::string, std::int64_t> samples;
    for (const analysis::DataCost& cost :
         analysis::DataCosts(analysis::Selection::Make(profile, {}).value())) {
      const Bucket& bucket = profile.catalog().buckets[cost.bucket];
      samples[bucket.name] = cost.samples;
      latency_[bucket.name] = cost.tally.latency;
      blocks_[bucket.name] = bucket.blocks.value_or(0);
    }
    return samples;
  }

  // One block in 512 of a heap of 64-byte blocks is tracked; samples hit only untracked ones.
  template <typename SiteOf>
  static Image SmallBlocks(SiteOf site_of, std::uint64_t sampled_regions) {
    Image image;
    for (std::uint64_t region = 0; region < 2000; ++region) {
      image.Allocate(1, kHeap + region * 32768, 64, site_of(region), 512);
    }
    for (std::uint64_t i = 0; i < 200; ++i) {
      image.Sample(2, kHeap + i * sampled_regions / 200 * 32768 + 640);
    }
    return image;
  }

  ScratchDirectory directory_;
  std::map<std::string, double> latency_;
  std::map<std::string, std::int64_t> blocks_;
  Image image_;
};

TEST_F(Buckets, ReusedAddressGoesToTheBlockAliveAtSampleTime) {
  image_.Sample(35, kHeap + 8);  // Records of different threads come in any order.
  image_.Allocate(30, kHeap, 64, 0xb);
  image_.Allocate(10, kHeap, 64, 0xa);
  image_.Release(20, kHeap);
  image_.Sample(15, kHeap);
  image_.Sample(25, kHeap);
  image_.Sample(36, kHeap + 63);
  EXPECT_THAT(SamplesByBucket({image_}),
              ElementsAre(Pair("<unknown>", 1), Pair("app+0xa", 1), Pair("app+0xb", 2)));
}

TEST_F(Buckets, OverlappingAllocationEndsABlockWhoseFreeWasMissed) {
  image_.Allocate(10, kHeap, 1000, 0xa);
  image_.Allocate(20, kHeap + 512, 64, 0xb);
  image_.Sample(30, kHeap);
  EXPECT_THAT(SamplesByBucket({image_}), ElementsAre(Pair("<unknown>", 1)));
}

TEST_F(Buckets, PartlyUnmappedMappingLivesOnAtBothEnds) {
  image_.Allocate(10, kHeap, 0x3000, 0xa, 1, AllocationRecord::kAnonymousMapping);
  image_.Release(20, kHeap + 0x1000, 1);
  for (const std::uint64_t offset : {0x0fff, 0x1fff, 0x2000}) image_.Sample(30, kHeap + offset);
  EXPECT_THAT(SamplesByBucket({image_}), ElementsAre(Pair("<unknown>", 1), Pair("app+0xa", 2)));
}

TEST_F(Buckets, ChildInheritsTheBlocksAliveAtItsFork) {
  image_.Allocate(10, kHeap, 64, 0xa);
  image_.Release(25, kHeap);
  image_.Allocate(30, kHeap + 4096, 64, 0xb);
  Image child(2, 1, 20);
  child.Sample(40, kHeap);
  child.Sample(40, kHeap + 4096);
  EXPECT_THAT(SamplesByBucket({image_, child}),
              ElementsAre(Pair("<unknown>", 1), Pair("app+0xa", 1)));
}

TEST_F(Buckets, LatencyIsWeighedByThePeriod) {
  image_.Allocate(10, kHeap, 64, 0xa);
  image_.Sample(20, kHeap, 100);
  image_.Sample(21, kHeap, 18);
  SamplesByBucket({image_});
  EXPECT_EQ(latency_["app+0xa"], 118'000);
}

TEST_F(Buckets, SmallBlocksSideBySideAreToldApart) {
  const auto halves = [](std::uint64_t region) { return region < 1000 ? 0xa : 0xb; };
  EXPECT_THAT(SamplesByBucket({SmallBlocks(halves, 1000)}), ElementsAre(Pair("app+0xa", 200)));
  EXPECT_EQ(blocks_["app+0xa"], 512'000);
}

TEST_F(Buckets, InterleavedSmallBlocksAreReportedTogether) {
  std::mt19937 random(1);
  const auto one_in_thirty = [&random](std::uint64_t) { return random() % 30 == 0 ? 0xa : 0xb; };
  EXPECT_THAT(SamplesByBucket({SmallBlocks(one_in_thirty, 2000)}),
              ElementsAre(Pair("app+0xb or app+0xa (uncertain)", 200)));
}

TEST_F(Buckets, AddressFarFromAnyTrackedBlockIsUnknown) {
  image_.Allocate(10, kHeap, 64, 0xa, 512);
  image_.Sample(20, kHeap + (1 << 20));
  EXPECT_THAT(SamplesByBucket({image_}), ElementsAre(Pair("<unknown>", 1)));
}

TEST(FrameRoles, WrappersAreThoseWhoseNameSaysNothingElse) {
  for (const char* name :
       {"xmalloc", "Memory::srealloc", "safe_alloc", "malloc_or_die", "xstrdup"}) {
    EXPECT_EQ(RoleOf("app", name, ""), FrameRole::kWrapper) << name;
  }
  for (const char* name : {"alloc_matrix", "grid_by_calloc", "Pair::allocate", "make_node"}) {
    EXPECT_EQ(RoleOf("app", name, ""), FrameRole::kUser) << name;
  }
  EXPECT_EQ(RoleOf("app", "at", "/home/me/c++/solver/include/grid.h"), FrameRole::kUser);
  EXPECT_EQ(RoleOf("app", "at", "/opt/gcc/include/c++/14/array"), FrameRole::kRuntime);
  EXPECT_EQ(RoleOf("libomptarget.so", "targetDataBegin", ""), FrameRole::kRuntime);
  EXPECT_EQ(RoleOf("libhdf5.so.103", "H5MM_malloc", ""), FrameRole::kWrapper);
}

TEST(SampleCodec, RoundTripsAnyValuesAndNoticesDamage) {
  std::mt19937_64 random(1);
  const auto any = [&random] { return static_cast<std::int64_t>(random()) >> (random() % 64); };
  std::vector<Sample> samples(500);
  for (Sample& s : samples) {
    s = {any(), any(), any(), any(), any(), any(), any(), any(), any(), any(), any(), any()};
  }
  std::string block = EncodeSamples<Sample>(samples);
  EXPECT_EQ(DecodeSamples<Sample>(block, 500), samples);
  EXPECT_EQ(DecodeSamples<Sample>(block, 499), std::nullopt);
  block[block.size() / 2] ^= 1;
  EXPECT_EQ(DecodeSamples<Sample>(block, 500), std::nullopt);
}

}  // namespace
}  // namespace stallprof::profile
