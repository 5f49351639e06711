// Records that a wild program changed in its ring, so that their checksums are right.
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "recording/file.h"
#include "tests/fuzz/targets.h"

namespace stallprof::fuzz {
namespace {

using recording::RecordType;

struct Record {
  RecordType type;
  std::string body;
};
using Run = std::map<std::string, std::vector<Record>>;  // By file name.

Run ReadRun(const char* format) {
  Run run;
  const std::filesystem::path directory = std::filesystem::path(STALLPROF_FORMATS) / format;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    if (!entry.path().filename().string().starts_with("rank")) continue;
    std::vector<Record>& records = run[entry.path().filename()];
    recording::ReadChunks(entry.path(), [&records](std::string_view chunk) {
      return recording::ForEachRecord(chunk, [&records](RecordType type, std::string_view body) {
        // Without its binaries, a run is built a hundred times as fast, and alike on any machine.
        Record& record = records.emplace_back(Record{type, std::string(body)});
        if (type != RecordType::kModule) return;
        record.body[sizeof(recording::ModuleRecord)] = '?';
        record.body[offsetof(recording::ModuleRecord, build_id)] ^= 1;
      });
    }).IgnoreError();
  }
  return run;
}

// Each type is as likely as any other, however few its records.
std::size_t ChooseRecord(const std::vector<Record>& records, Choices& choices) {
  std::map<RecordType, std::vector<std::size_t>> by_type;
  for (std::size_t i = 0; i < records.size(); ++i) by_type[records[i].type].push_back(i);
  const auto& alike =
      std::next(by_type.begin(), static_cast<int>(choices.Below(by_type.size())))->second;
  return alike[choices.Below(alike.size())];
}

void EditJson(std::string& body, Choices& choices) {
  nlohmann::json whole = nlohmann::json::parse(body.c_str(), nullptr, /*allow_exceptions=*/false);
  nlohmann::json* part = &whole;
  for (bool deeper = true; deeper && part->is_structured() && !part->empty();
       deeper = choices.Take<std::uint8_t>() % 8 != 7) {
    part = &*std::next(part->begin(), static_cast<int>(choices.Below(part->size())));
  }
  const std::uint64_t number = choices.Number();
  if (part->is_number()) {
    *part = static_cast<std::int64_t>(number);
  } else if (part->is_boolean()) {
    *part = !part->get<bool>();
  } else if (part->is_array() && !part->empty() && number % 2 == 0) {
    part->push_back(nlohmann::json(part->back()));
  } else {
    part->clear();
  }
  if (!whole.is_discarded())
    body = whole.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void EditRecords(std::vector<Record>& records, Choices& choices) {
  const std::size_t index = ChooseRecord(records, choices);
  Record& record = records[index];
  const auto action = choices.Take<std::uint8_t>() % 10;
  if (action < 6 && (record.type == RecordType::kLaunch || record.type == RecordType::kOutcome)) {
    EditJson(record.body, choices);
  } else if (action < 6 && record.body.size() >= 8) {
    const std::size_t width = std::size_t{8} >> (action / 2);
    char* field = &record.body[width * choices.Below(record.body.size() / width)];
    std::uint64_t value = 0;
    if (action % 2 == 1) std::memcpy(&value, field, width);
    value += choices.Number();
    std::memcpy(field, &value, width);
  } else if (action == 6) {
    record.body.resize(8 * choices.Below(record.body.size() / 8 + 4));
  } else if (action == 7) {
    record.type = static_cast<RecordType>(choices.Below(40));
  } else if (action == 8) {
    Record copy = record;
    records.insert(records.begin() + static_cast<int>(choices.Below(records.size())),
                   std::move(copy));
  } else {
    records.erase(records.begin() + static_cast<int>(index));
  }
}

}  // namespace

absl::Status EditedRecording(std::string_view input) {
  static const std::array runs{ReadRun("2"), ReadRun("3"), ReadRun("4"), ReadRun("5"),
                               ReadRun("7")};
  Choices choices{input};
  Run run = runs[choices.Below(runs.size())];
  const bool with_filter = choices.Below(2) == 1;
  while (!choices.rest.empty()) {
    auto& records = std::next(run.begin(), static_cast<int>(choices.Below(run.size())))->second;
    if (!records.empty()) EditRecords(records, choices);
  }
  const std::filesystem::path directory = EmptyDirectory();
  for (const auto& [name, records] : run) {
    std::string chunk;
    for (const Record& record : records) recording::AppendRecord(chunk, record.type, record.body);
    absl::Status written = recording::FileWriter::Create(directory / name)->Append(chunk);
    if (!written.ok()) return written;
  }
  return BuildAndUse(directory, with_filter);
}

}  // namespace stallprof::fuzz
