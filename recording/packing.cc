#include "recording/packing.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "recording/file.h"

namespace stallprof::recording {
namespace {

using Word = std::uint64_t;

enum Method : char { kVerbatim = 0, kColumns = 1 };

// Each has a column of codes, a column of steps, and the list of the words that it has met.
enum Kind : std::uint8_t {
  kHeader,
  kFrameCount,
  kPath,
  kWeight,
  kFlags,
  kAddress,
  kBytes,
  kFrame,
  kValue,
  kOther,
  kKinds
};
constexpr std::size_t CodesOf(Kind kind) { return std::size_t{2} * kind; }
constexpr std::size_t kTimes = CodesOf(kKinds);
constexpr std::size_t kText = kTimes + 1;
constexpr std::size_t kColumnCount = kText + 1;

// The words of a kind are told apart by a slot, such as the number of a register.
constexpr std::size_t kSlots = 64;
enum Code : Word { kAsInSlot, kFromZero, kFromSlot, kFromNewest, kFirstKnown };

struct Field {
  Kind kind;
  std::size_t slot;
};

bool HasText(RecordType type) {
  return type == RecordType::kModule || type == RecordType::kFileMapping ||
         type == RecordType::kLaunch || type == RecordType::kOutcome || type == RecordType::kObject;
}

bool StartsWithTime(RecordType type) {
  return (type >= RecordType::kThreadStart && type <= RecordType::kRelease) ||
         type == RecordType::kValue || type == RecordType::kCall;
}

// The word that holds a record's PathDelta, or 0.
std::size_t PathWord(RecordType type) {
  if (type == RecordType::kSample) return offsetof(SampleRecord, path) / 8;
  return type == RecordType::kAllocation ? offsetof(AllocationRecord, path) / 8 : 0;
}

// Of word `index` among the `words` before a record's frames.
Field FieldOf(RecordType type, std::size_t index, std::size_t words) {
  constexpr std::array kSample = {kOther, kWeight, kFlags, kPath};
  constexpr std::array kBlock = {kOther, kAddress, kBytes, kFlags, kPath};
  if (type == RecordType::kSample) {
    return index < kSample.size() ? Field{kSample[index], 1}
                                  : Field{kValue, (words - index) % kSlots};
  }
  if (type == RecordType::kAllocation && index < kBlock.size()) return {kBlock[index], 0};
  if (type == RecordType::kRelease && index == 1) return {kAddress, 0};
  return {kOther, (static_cast<std::size_t>(type) * 11 + index) % kSlots};
}

// Small steps in either direction become small numbers.
Word Fold(Word step) { return (step << 1) ^ (0 - (step >> 63)); }
Word Unfold(Word folded) { return (folded >> 1) ^ (0 - (folded & 1)); }

class Packer {
 public:
  void Add(RecordType type, std::string_view body) {
    const auto word = [body](std::size_t index) {
      Word value = 0;
      std::memcpy(&value, body.data() + 8 * index, sizeof value);
      return value;
    };
    const std::size_t path = PathWord(type);
    std::size_t words = body.size() / 8;
    const bool has_path = path != 0 && path < words;
    const std::size_t frames =
        has_path
            ? std::min<std::size_t>(std::bit_cast<PathDelta>(word(path)).added, words - path - 1)
            : 0;
    words -= frames;
    Put({kHeader, 0}, (Word{words} << 32) | static_cast<Word>(type));
    if (HasText(type)) {
      columns_[kText].append(body);
      return;
    }
    if (has_path) PutNumber(CodesOf(kFrameCount), frames);
    std::size_t index = 0;
    if (words > 0 && StartsWithTime(type)) {
      PutNumber(kTimes, Fold(word(0) - std::exchange(time_, word(0))));
      ++index;
    }
    for (; index < words; ++index) {
      Put(FieldOf(type, index, words), word(index) ^ (index == path ? frames << 16 : 0));
    }
    for (; index < words + frames; ++index) Put({kFrame, 0}, word(index));
  }

  std::string Finish() {
    std::string packed(1, kColumns);
    for (const std::string& column : columns_) {
      packed.append(BytesOf(static_cast<std::uint32_t>(column.size())));
    }
    for (const std::string& column : columns_) packed.append(column);
    return packed;
  }

 private:
  void PutNumber(std::size_t column, Word number) {
    for (; number >= 0x80; number >>= 7)
      columns_[column].push_back(static_cast<char>(number | 0x80));
    columns_[column].push_back(static_cast<char>(number));
  }

  void Put(Field field, Word word) {
    const std::size_t codes = CodesOf(field.kind);
    const Word in_slot = std::exchange(slots_[field.kind][field.slot], word);
    if (word == in_slot) return PutNumber(codes, kAsInSlot);
    const auto [known, is_new] = known_[field.kind].try_emplace(word, known_[field.kind].size());
    if (!is_new) return PutNumber(codes, kFirstKnown + known->second);
    const std::array steps = {Fold(word), Fold(word - in_slot),
                              Fold(word - std::exchange(newest_[field.kind], word))};
    const auto* const shortest = std::ranges::min_element(steps);
    PutNumber(codes, kFromZero + (shortest - steps.begin()));
    PutNumber(codes + 1, *shortest);
  }

  std::array<std::string, kColumnCount> columns_;
  std::array<absl::flat_hash_map<Word, Word>, kKinds> known_;
  std::array<std::array<Word, kSlots>, kKinds> slots_{};
  std::array<Word, kKinds> newest_{};
  Word time_ = 0;
};

class Unpacker {
 public:
  bool Run(std::string_view packed, std::size_t most_bytes, std::string& records) {
    if (!FindColumns(packed)) return false;
    while (is_sound_ && !columns_[CodesOf(kHeader)].empty()) {
      const Word header = Take({kHeader, 0});
      const auto type = static_cast<RecordType>(header);
      const std::size_t words = header >> 32;
      const bool has_path = PathWord(type) != 0 && PathWord(type) < words;
      const std::size_t frames = has_path ? TakeNumber(CodesOf(kFrameCount)) & 0xffff : 0;
      const std::size_t bytes = 8 * (1 + words + frames);
      if (bytes > most_bytes - records.size()) return false;
      records.append(BytesOf(RecordHeader{type, static_cast<std::uint32_t>(bytes)}));
      HasText(type) ? TakeText(8 * words, records) : TakeWords(type, words, frames, records);
    }
    return is_sound_;
  }

 private:
  bool FindColumns(std::string_view packed) {
    std::array<std::uint32_t, kColumnCount> sizes{};
    if (packed.size() < sizeof sizes) return false;
    std::memcpy(sizes.data(), packed.data(), sizeof sizes);
    packed.remove_prefix(sizeof sizes);
    for (std::size_t i = 0; i < kColumnCount; ++i) {
      if (sizes[i] > packed.size()) return false;
      columns_[i] = packed.substr(0, sizes[i]);
      packed.remove_prefix(sizes[i]);
    }
    return packed.empty();
  }

  void TakeText(std::size_t bytes, std::string& records) {
    is_sound_ = is_sound_ && bytes <= columns_[kText].size();
    if (!is_sound_) return;
    records.append(columns_[kText].substr(0, bytes));
    columns_[kText].remove_prefix(bytes);
  }

  void TakeWords(RecordType type, std::size_t words, std::size_t frames, std::string& records) {
    body_.resize(words + frames);
    std::size_t index = 0;
    if (words > 0 && StartsWithTime(type)) body_[index++] = time_ += Unfold(TakeNumber(kTimes));
    for (; index < words; ++index) body_[index] = Take(FieldOf(type, index, words));
    if (frames != 0) body_[PathWord(type)] ^= frames << 16;
    for (; index < words + frames; ++index) body_[index] = Take({kFrame, 0});
    records.append(reinterpret_cast<const char*>(body_.data()), 8 * body_.size());
  }

  Word TakeNumber(std::size_t index) {
    std::string_view& column = columns_[index];
    Word number = 0;
    for (int shift = 0; shift < 64 && !column.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(column.front());
      column.remove_prefix(1);
      number |= Word{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    is_sound_ = false;
    return 0;
  }

  Word Take(Field field) {
    const std::size_t codes = CodesOf(field.kind);
    std::vector<Word>& known = known_[field.kind];
    Word& in_slot = slots_[field.kind][field.slot];
    const Word code = TakeNumber(codes);
    if (code >= kFirstKnown) {
      is_sound_ = is_sound_ && code - kFirstKnown < known.size();
      if (is_sound_) in_slot = known[code - kFirstKnown];
    } else if (code != kAsInSlot) {
      const Word newest = known.empty() ? 0 : known.back();
      const Word base = code == kFromSlot ? in_slot : (code == kFromNewest ? newest : 0);
      known.push_back(in_slot = base + Unfold(TakeNumber(codes + 1)));
    }
    return in_slot;
  }

  std::array<std::string_view, kColumnCount> columns_;
  std::array<std::vector<Word>, kKinds> known_;
  std::array<std::array<Word, kSlots>, kKinds> slots_{};
  std::vector<Word> body_;
  Word time_ = 0;
  bool is_sound_ = true;
};

}  // namespace

std::string Pack(std::string_view records) {
  Packer packer;
  const bool are_whole = ForEachRecord(
      records, [&packer](RecordType type, std::string_view body) { packer.Add(type, body); });
  std::string packed = packer.Finish();
  if (!are_whole || packed.size() > records.size()) packed.assign(1, kVerbatim).append(records);
  return packed;
}

bool Unpack(std::string_view packed, std::size_t most_bytes, std::string& records) {
  records.clear();
  if (packed.starts_with(kColumns)) return Unpacker().Run(packed.substr(1), most_bytes, records);
  if (!packed.starts_with(kVerbatim) || packed.size() - 1 > most_bytes) return false;
  records = packed.substr(1);
  return true;
}

}  // namespace stallprof::recording
