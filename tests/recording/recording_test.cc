#include <gmock/gmock.h>

#include <fstream>
#include <iterator>
#include <thread>
#include <vector>

#include "recording/file.h"
#include "recording/ring.h"
#include "tests/scratch_directory.h"

namespace stallprof::recording {
namespace {

using Priority = RingWriter::Priority;

class ThreeChunks : public testing::Test {
 protected:
  void SetUp() override {
    absl::StatusOr<FileWriter> file = FileWriter::Create(path_);
    ASSERT_TRUE(file.ok());
    for (const std::string& chunk : chunks_) {
      ASSERT_TRUE(file->Append(chunk).ok());
      ends_.push_back(std::filesystem::file_size(path_));
    }
    std::ifstream in(path_);
    bytes_.assign(std::istreambuf_iterator<char>(in), {});
  }

  absl::StatusOr<FileEnd> Read(const std::string& bytes) {
    std::ofstream(path_) << bytes;
    read_.clear();
    return ReadChunks(path_, [this](std::string_view chunk) {
      read_.emplace_back(chunk);
      return true;
    });
  }

  std::vector<std::string> ChunksWithin(std::size_t bytes) const {
    return {
        chunks_.begin(),
        chunks_.begin() + (std::upper_bound(ends_.begin(), ends_.end(), bytes) - ends_.begin())};
  }

  ScratchDirectory directory_;
  std::filesystem::path path_ = directory_.path() / "file";
  std::vector<std::string> chunks_ = {"the first chunk", std::string(5000, 'x'), "the last"};
  std::vector<std::size_t> ends_;
  std::string bytes_;
  std::vector<std::string> read_;
};

TEST_F(ThreeChunks, CutAtAnyByteGivesTheWholeChunksBeforeIt) {
  constexpr std::size_t kHeaderBytes = 16;
  for (std::size_t size = 0; size <= bytes_.size(); ++size) {
    const bool at_boundary =
        size == kHeaderBytes || std::count(ends_.begin(), ends_.end(), size) > 0;
    EXPECT_EQ(Read(bytes_.substr(0, size)).value(), at_boundary ? FileEnd::kWhole : FileEnd::kTorn);
    EXPECT_EQ(read_, ChunksWithin(size)) << size;
  }
}

TEST_F(ThreeChunks, AnyChangedByteIsNoticed) {
  for (std::size_t at = 0; at < bytes_.size(); ++at) {
    std::string changed = bytes_;
    changed[at] ^= 0x10;
    EXPECT_NE(Read(changed).value_or(FileEnd::kDamaged), FileEnd::kWhole) << at;
    EXPECT_EQ(read_, ChunksWithin(at)) << at;
  }
}

TEST_F(ThreeChunks, NewerVersionIsRefusedByName) {
  bytes_[12] = 9;
  EXPECT_THAT(std::string(Read(bytes_).status().message()), testing::HasSubstr("format 9"));
}

TEST_F(ThreeChunks, ExistingFileIsNeverOverwritten) {
  EXPECT_TRUE(absl::IsAlreadyExists(FileWriter::Create(path_).status()));
  EXPECT_EQ(std::filesystem::file_size(path_), bytes_.size());
}

struct Ring : testing::Test {
  RingControl control{};
  std::array<std::byte, 1024> data{};
  RingWriter writer{&control, data.data(), data.size()};
  RingReader reader{&control, data.data(), data.size()};
};

TEST_F(Ring, KeepsRoomForEssentialRecords) {
  const auto fill = [this](Priority priority) {
    int count = 0;
    for (; writer.Begin(ReleaseRecord{}, 0, priority); ++count) writer.Commit();
    return count;
  };
  EXPECT_EQ(fill(Priority::kOrdinary), 28);  // Seven eighths, in records of 32 bytes.
  EXPECT_EQ(fill(Priority::kEssential), 4);
}

TEST_F(Ring, OverwrittenPositionsAreRefusedByBothSides) {
  control.head = 1 << 20;
  control.tail = 12345;
  EXPECT_EQ(reader.Waiting(), std::nullopt);
  EXPECT_FALSE(writer.Begin(ReleaseRecord{}, 0, Priority::kEssential));
}

TEST_F(Ring, RecordsCrossThreadsWholeAndInOrder) {
  constexpr std::uint64_t kRecords = 20000;
  std::thread producer([this] {
    for (std::uint64_t i = 0; i < kRecords; ++i) {
      const std::vector<std::uint64_t> tail(i % 7, i);
      while (!writer.Begin(StreamRecord{i}, 8 * tail.size(), Priority::kOrdinary)) {
        std::this_thread::yield();
      }
      writer.Append(tail.data(), 8 * tail.size());
      writer.Commit();
    }
  });
  for (std::uint64_t next = 0; next < kRecords; std::this_thread::yield()) {
    std::string records(reader.Waiting().value(), '\0');
    reader.Take(records.data(), records.size());
    EXPECT_TRUE(ForEachRecord(records, [&next](RecordType, std::string_view body) {
      std::string expected;
      for (std::uint64_t i = 0; i <= next % 7; ++i) expected += BytesOf(next);
      EXPECT_EQ(body, expected);
      ++next;
    }));
  }
  producer.join();
}

}  // namespace
}  // namespace stallprof::recording
