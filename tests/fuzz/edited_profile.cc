// A profile.db with changed values, missing rows or changed bytes.
#include <fmt/format.h>
#include <sqlite3.h>
#include <zstd.h>

#include <vector>

#include "tests/fuzz/targets.h"

namespace stallprof::fuzz {
namespace {

using profile::Blob;
using profile::Database;
using profile::Statement;

std::vector<std::string> Texts(Database& database, const std::string& query) {
  Statement select(database, query);
  std::vector<std::string> texts;
  for (std::string text; select.Next(text);) texts.push_back(text);
  return texts;
}

// Inside the compression, if it is compressed.
void EditBytes(std::string& bytes, Choices& choices) {
  const unsigned long long size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size < (1 << 24)) {
    std::string content(size, '\0');
    ZSTD_decompress(content.data(), size, bytes.data(), bytes.size());
    EditBytes(content, choices);
    bytes.resize(ZSTD_compressBound(content.size()));
    bytes.resize(ZSTD_compress(bytes.data(), bytes.size(), content.data(), content.size(), 1));
  } else if (!bytes.empty()) {
    // One byte of a number can become several, which makes it large.
    const std::size_t at = choices.Take<std::uint32_t>() % bytes.size();
    bytes[at] = choices.Take<char>();
    bytes.insert(at, std::max<std::size_t>(choices.Below(16), 7) - 7, '\xff');
  }
}

void EditRow(Database& database, Choices& choices) {
  const auto tables = Texts(database, "SELECT name FROM sqlite_master WHERE type = 'table'");
  const std::string& table = tables[choices.Below(tables.size())];
  const auto columns =
      Texts(database, fmt::format("SELECT name FROM pragma_table_info('{}')", table));
  const std::string& column = columns[1 + choices.Below(columns.size() - 1)];
  const auto ids = Texts(database, "SELECT rowid FROM " + table);
  if (ids.empty()) return;
  const std::string row = "WHERE rowid = " + ids[choices.Below(ids.size())];
  const std::string set = fmt::format(R"(UPDATE OR IGNORE {} SET "{}" =)", table, column);
  const auto number = static_cast<std::int64_t>(choices.Number());
  switch (choices.Take<std::uint8_t>() % 8) {
    case 0:
      return database.Execute(fmt::format("DELETE FROM {} {}", table, number < 0 ? "" : row));
    case 1:
      return database.Execute(fmt::format("{} NULL {}", set, row));
    case 2:
      return database.Execute(fmt::format("{} {}e{} {}", set, number % 10, number % 400, row));
    case 3:
      return database.Execute(fmt::format("{} {}", set, number));
    case 4:
    case 5: {
      Blob value{Texts(database, fmt::format(R"(SELECT "{}" FROM {} {})", column, table, row))[0]};
      EditBytes(value.bytes, choices);
      return Statement(database, fmt::format("{} ? {}", set, row)).Insert(value);
    }
    default:
      return database.Execute(fmt::format("{} {} {}", set, number, row));
  }
}

}  // namespace

absl::Status EditedProfile(std::string_view input) {
  Choices choices{input};
  Blob image{ReadWhole(fmt::format("{}/{}/profile.db", STALLPROF_FORMATS, 1 + choices.Below(7)))};
  const std::size_t way = choices.Below(8);
  if (way < 7) {
    Database database("", Database::Mode::kInMemory);
    const auto size = std::ssize(image.bytes);
    image.bytes.resize(2 * size);
    sqlite3_deserialize(database.handle(), "main",
                        reinterpret_cast<unsigned char*>(image.bytes.data()), size, 2 * size, 0);
    while (!choices.rest.empty() && database.status().ok()) EditRow(database, choices);
    Blob edited = database.Image();
    sqlite3_deserialize(database.handle(), "main", nullptr, 0, 0, 0);
    image = std::move(edited);
  }
  while (!choices.rest.empty() && !image.bytes.empty()) {
    const std::size_t at = choices.Take<std::uint32_t>() % image.bytes.size();
    image.bytes[at] = choices.Take<char>();
  }
  return UseInEveryWay(
      [&image] { return profile::Profile::Load(std::make_unique<Database>(image), "edited"); },
      /*with_filter=*/way % 2 == 1);
}

}  // namespace stallprof::fuzz
