#include "profile/database.h"

#include <sqlite3.h>

#include <algorithm>

namespace stallprof::profile {

Database::Database(const std::string& path, Mode mode) {
  int flags = mode == Mode::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
  if (mode == Mode::kCreate || mode == Mode::kInMemory) flags |= SQLITE_OPEN_CREATE;
  if (mode == Mode::kInMemory) flags |= SQLITE_OPEN_MEMORY;
  // A profile is written once and renamed into place, so it needs none of the locks that Lustre
  // and NFS may lack.
  Check(sqlite3_open_v2(path.c_str(), &handle_, flags | SQLITE_OPEN_NOMUTEX,
                        mode == Mode::kShared ? nullptr : "unix-none"));
  Execute("PRAGMA trusted_schema = OFF");
  // A view or a trigger in a file from elsewhere could run without end.
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER}) {
    if (handle_ != nullptr) sqlite3_db_config(handle_, feature, 0, nullptr);
  }
}

Database::Database(const Blob& image) : Database("", Mode::kInMemory) {
  const auto size = static_cast<sqlite3_int64>(image.bytes.size());
  auto* copy = static_cast<unsigned char*>(sqlite3_malloc64(size));
  if (copy == nullptr) return;
  std::ranges::copy(image.bytes, copy);
  Check(sqlite3_deserialize(handle_, "main", copy, size, size,
                            SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_READONLY));
}

Database::~Database() { sqlite3_close(handle_); }

void Database::Check(int result) {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
  status_.Update(absl::UnavailableError(sqlite3_errmsg(handle_)));
}

void Database::Execute(const std::string& sql) {
  if (status_.ok()) Check(sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Database::Number(const std::string& sql) {
  std::int64_t number = 0;
  Statement(*this, sql).Next(number);
  return number;
}

Blob Database::Image() {
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(
      sqlite3_serialize(handle_, "main", &size, 0), sqlite3_free);
  return bytes ? Blob{{bytes.get(), bytes.get() + size}} : Blob();
}

Statement::Statement(Database& database, const std::string& sql) : database_(database) {
  if (!database.status_.ok()) return;
  database.Check(sqlite3_prepare_v2(database.handle_, sql.c_str(), -1, &handle_, nullptr));
}

Statement::~Statement() { sqlite3_finalize(handle_); }

bool Statement::Step() {
  if (!database_.status_.ok()) return false;
  const int result = sqlite3_step(handle_);
  database_.Check(result);
  if (result != SQLITE_ROW) sqlite3_reset(handle_);
  return result == SQLITE_ROW;
}

void Statement::InsertTexts(const std::vector<std::string>& values) {
  for (int index = 0; const std::string& value : values) BindAt(++index, value);
  Step();
}

bool Statement::NextTexts(std::vector<std::string>& values) {
  if (!Step()) return false;
  values.resize(ColumnCount());
  for (int index = 0; std::string & value : values) ReadAt(index++, value);
  return true;
}

void Statement::InsertAll(Statement& select) {
  while (select.Step()) {
    for (int i = 0; i < select.ColumnCount(); ++i) {
      sqlite3_bind_value(handle_, i + 1, sqlite3_column_value(select.handle_, i));
    }
    Step();
  }
}

int Statement::ColumnCount() const { return sqlite3_column_count(handle_); }

void Statement::BindAt(int index, std::int64_t value) { sqlite3_bind_int64(handle_, index, value); }
void Statement::BindAt(int index, double value) { sqlite3_bind_double(handle_, index, value); }

void Statement::BindAt(int index, Id value) {
  BindAt(index, value == kNoId ? std::nullopt : std::optional<std::int64_t>(value));
}

void Statement::BindAt(int index, const std::optional<std::int64_t>& value) {
  if (value) return BindAt(index, *value);
  sqlite3_bind_null(handle_, index);
}

void Statement::BindAt(int index, const std::string& value) {
  sqlite3_bind_text64(handle_, index, value.data(), value.size(), SQLITE_STATIC, SQLITE_UTF8);
}

void Statement::BindAt(int index, const Blob& value) {
  sqlite3_bind_blob64(handle_, index, value.bytes.data(), value.bytes.size(), SQLITE_STATIC);
}

void Statement::ReadAt(int index, std::int64_t& value) {
  value = sqlite3_column_int64(handle_, index);
}
void Statement::ReadAt(int index, bool& value) { value = sqlite3_column_int(handle_, index) != 0; }
void Statement::ReadAt(int index, double& value) { value = sqlite3_column_double(handle_, index); }

void Statement::ReadAt(int index, Id& value) {
  std::optional<std::int64_t> number;
  ReadAt(index, number);
  value = static_cast<Id>(number.value_or(kNoId));
}

void Statement::ReadAt(int index, std::optional<double>& value) {
  value.reset();
  if (sqlite3_column_type(handle_, index) != SQLITE_NULL) ReadAt(index, value.emplace());
}

void Statement::ReadAt(int index, std::optional<std::int64_t>& value) {
  value.reset();
  if (sqlite3_column_type(handle_, index) != SQLITE_NULL) ReadAt(index, value.emplace());
}

void Statement::ReadAt(int index, std::string& value) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(handle_, index));
  value.assign(bytes == nullptr ? "" : bytes, sqlite3_column_bytes(handle_, index));
}

}  // namespace stallprof::profile
